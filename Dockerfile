FROM python:3.11-slim
COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY src /src/src
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[postgres]' \
    && rm -r /src \
    && useradd --system --create-home --home-dir /data tollbook

USER tollbook
ENV TOLLBOOK_HOME=/data
VOLUME /data
EXPOSE 8470 8471
HEALTHCHECK --interval=5s CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8470/readyz', timeout=2)"]
ENTRYPOINT ["tollbook"]
CMD ["serve"]
