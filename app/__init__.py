"""The gcounter web app: dashboard, API, task route and demo."""
