"""Picture summaries: what they hold, their release, and the head that they give."""
