"""What the sites and the provider of a study share: its file, its messages and the exchange (docs/protocol.md)."""
