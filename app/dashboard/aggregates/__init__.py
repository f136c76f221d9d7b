"""The pages of aggregates. They need only what the library describes, and no model."""
