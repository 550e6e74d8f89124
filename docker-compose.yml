# A request into a container is never loopback, so a key is required, as is a database password:
#   LEASTWISE_API_KEYS=a-long-secret POSTGRES_PASSWORD=another-secret docker compose up
# A variable with no value here is passed on from the shell or from .env, if it is set there.
x-password: &password ${POSTGRES_PASSWORD:?choose a password for the database}

x-s3: &s3
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_SESSION_TOKEN:
  AWS_REGION:
  AWS_DEFAULT_REGION:
  AWS_ENDPOINT:
  AWS_ALLOW_HTTP:

x-image: &image
  build: .
  restart: unless-stopped

x-dask: &dask
  <<: *image
  profiles: [cluster]
  healthcheck:
    disable: true

services:
  api:
    <<: *image
    ports: ["127.0.0.1:8000:8000"]
    environment:
      <<: *s3
      PGPASSWORD: *password  # Outside the URL, so that it may hold any character.
      LEASTWISE_DATABASE_URL: ${LEASTWISE_DATABASE_URL:-postgresql://leastwise@postgres/leastwise}
      LEASTWISE_API_KEYS: ${LEASTWISE_API_KEYS:?choose a key, or every request will be refused}
      LEASTWISE_STORAGE_URL:
      LEASTWISE_READ_KEYS:
      LEASTWISE_PREDICT_KEYS:
      LEASTWISE_CORS_ORIGINS:
      LEASTWISE_ROOT_PATH:
      LEASTWISE_DEFAULT_MODEL:
      LEASTWISE_LOG_LEVEL:
      LEASTWISE_DASK_SCHEDULER:
      LEASTWISE_DASK_MIN_ROWS:
      LEASTWISE_SCAN_THREADS:
      LEASTWISE_BLOCK_ROWS:
      LEASTWISE_SYNC_WAIT_SECONDS:
      LEASTWISE_DRAIN_SECONDS:
      LEASTWISE_BODY_WAIT_SECONDS:
      LEASTWISE_MAX_UPLOAD_BYTES:
      LEASTWISE_MAX_BODY_BYTES:
      LEASTWISE_MAX_REQUEST_BYTES:
      LEASTWISE_MAX_COLUMNS:
      LEASTWISE_MAX_DESIGN_WIDTH:
      LEASTWISE_MAX_LEVELS:
      LEASTWISE_MAX_CELLS:
      LEASTWISE_MAX_SHEET_CELLS:
      LEASTWISE_MAX_FITS:
      LEASTWISE_MAX_UPLOADS:
      LEASTWISE_MAX_QUEUED_JOBS:
      LEASTWISE_MAX_QUEUED_REQUESTS:
      LEASTWISE_MAX_LOADED_MODELS:
    volumes: ["files:/data"]
    stop_grace_period: 60s
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: leastwise
      POSTGRES_PASSWORD: *password
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "leastwise"]
      interval: 5s
      retries: 12

  # LEASTWISE_DASK_SCHEDULER=tcp://scheduler:8786 docker compose --profile cluster up
  scheduler:
    <<: *dask
    command: ["dask", "scheduler", "--no-dashboard"]

  worker:
    <<: *dask
    command: ["dask", "worker", "tcp://scheduler:8786", "--no-dashboard"]
    environment: *s3
    volumes: ["files:/data:ro"]
    depends_on: [scheduler]
    deploy:
      replicas: 2

volumes:
  files:
  postgres:
