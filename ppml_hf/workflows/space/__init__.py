"""The web app. It plays both sides, as its demo has a published key and a public table."""
