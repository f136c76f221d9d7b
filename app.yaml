# `gcloud app deploy` needs nothing else. See docs/deploy.md, and docs/hosting.md for the settings.
runtime: python313
instance_class: F1
# One process fits an F1. App Engine sets the deadlines, and bounds the length of an address.
entrypoint: >-
  gunicorn --bind :$PORT --workers 1 --threads 8 --timeout 0 --limit-request-line 0
  --no-control-socket main:app

automatic_scaling:
  max_concurrent_requests: 8
  # A ceiling on the bill. A job takes 8 of these 80 request slots, unless GCOUNTER_WORKERS is set.
  max_instances: 10

# `login` needs this.
app_engine_apis: true

handlers:
  - url: /static
    static_dir: static
    secure: always
    login: admin
    http_headers:
      X-Content-Type-Options: nosniff

  # Cloud Tasks passes both `secure` and `login: admin`.
  - url: /.*
    script: auto
    secure: always
    login: admin
