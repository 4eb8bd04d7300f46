"""The gateway: relays provider calls, with a durable hold before each and a charge after."""
