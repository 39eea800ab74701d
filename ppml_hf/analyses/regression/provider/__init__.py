"""The provider's half of a study of tables."""
