"""The provider's side of a study."""
