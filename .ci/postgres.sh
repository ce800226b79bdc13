# Sourced by .ci/run: a throwaway PostgreSQL server on loopback, stopped when the shell exits.
# Exports GRAPHCF_TEST_POSTGRES, the URL that tests/io/test_databases.py uses.

source "$(dirname "${BASH_SOURCE[0]}")/debian.sh"
compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || install_package postgresql

pg_bin=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
pg_home=$(mktemp -d /tmp/graphcf-postgres.XXXXXX)
pg_password=$(python3 -c 'import secrets; print(secrets.token_hex(12))')
pg_port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
echo "$pg_password" >"$pg_home/password"

# The server refuses to run as root.
pg_as=()
if [ "$(id -u)" = 0 ]; then
    chown -R postgres "$pg_home"
    pg_as=(runuser -u postgres --)
fi
pg_tool() { (cd "$pg_home" && "${pg_as[@]}" "$pg_bin/$1" -D "$pg_home/data" "${@:2}" >/dev/null); }

trap 'pg_tool pg_ctl -m immediate stop || true; rm -rf "$pg_home"' EXIT
pg_tool initdb -U graphcf -A scram-sha-256 --pwfile "$pg_home/password" -E UTF8 --no-locale --no-sync
pg_tool pg_ctl -w -l "$pg_home/log" start \
    -o "-p $pg_port -k $pg_home -c listen_addresses=127.0.0.1 -c fsync=off"

export GRAPHCF_TEST_POSTGRES="postgresql://graphcf:$pg_password@127.0.0.1:$pg_port/postgres"
