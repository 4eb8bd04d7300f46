# Two nodes on one PostgreSQL, published on this machine's loopback only. See docs/deployment.md.
x-node: &node
  build: ..
  environment:
    TOLLBOOK_CONFIG: /etc/tollbook/tollbook.toml
    TOLLBOOK_DATABASE: postgresql://tollbook@postgres/tollbook
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    OPENAI_API_KEY:
    ANTHROPIC_API_KEY:
  volumes:
    - ./settings:/etc/tollbook:ro
  depends_on:
    postgres: { condition: service_healthy }
  stop_grace_period: 10m # streams finish before a node stops
  restart: unless-stopped

services:
  node1:
    <<: *node
    ports: ["127.0.0.1:8470:8470"]
  node2:
    <<: *node
    ports: ["127.0.0.1:8480:8470"]
  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: tollbook
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes:
      - ledger:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=tollbook"]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  ledger:
