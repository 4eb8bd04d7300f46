"""The Pulse conformance suite: `server` drives anyone's server, and `gateway` grades anyone's client."""
