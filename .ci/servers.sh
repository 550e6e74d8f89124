# Starts Postgres and an S3 server on loopback until the shell exits, and tells the tests.
scratch=$(mktemp -d)
chmod 755 "$scratch"
postgres_bin=$(compgen -G '/usr/lib/postgresql/*/bin' | sort -V | tail -n 1)

as_postgres() {  # Postgres refuses to run as root.
    if [ "$(id -u)" = 0 ]; then (cd / && runuser -u postgres -- "$@"); else "$@"; fi
}

stop_servers() {
    as_postgres "$postgres_bin/pg_ctl" stop --silent -m immediate -D "$scratch/postgres" || true
    kill -KILL "${s3_pid:-}" 2>/dev/null || true
    rm -rf "$scratch"
}
trap stop_servers EXIT

mkdir "$scratch/postgres" "$scratch/s3"
[ "$(id -u)" != 0 ] || chown postgres "$scratch/postgres"
as_postgres "$postgres_bin/initdb" --auth trust --username postgres --encoding UTF8 \
    "$scratch/postgres" >/dev/null
as_postgres "$postgres_bin/pg_ctl" start --silent --wait -D "$scratch/postgres" \
    -l "$scratch/postgres/log" -o "-h 127.0.0.1 -p 15432 -k $scratch/postgres"
export LEASTWISE_TEST_POSTGRES_URL=postgresql://postgres@127.0.0.1:15432/postgres

AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test-secret .tools/conda/bin/weed server -s3 \
    -dir="$scratch/s3" -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
    -master.volumeSizeLimitMB=256 -volume.max=32 >"$scratch/s3.log" 2>&1 &
s3_pid=$!
disown "$s3_pid"
export LEASTWISE_TEST_S3_ENDPOINT=http://127.0.0.1:8333
curl --silent --show-error --fail --retry 60 --retry-delay 1 --retry-all-errors --request PUT \
    --aws-sigv4 aws:amz:us-east-1:s3 --user test:test-secret \
    --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' \
    "$LEASTWISE_TEST_S3_ENDPOINT/leastwise" 2>"$scratch/bucket.log" || { cat "$scratch"/*.log; false; }
