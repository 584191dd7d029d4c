#!/bin/bash
# Start the server in a container, and create its cluster the first time.
# The variables and directories are those of the official PostgreSQL image.
set -Eeo pipefail

fail() {
	echo "sluice: $*" >&2
	exit 1
}

# NAME_FILE names a file with the value, as for a secret.
read_variable() {
	local name=$1 default=$2 file=$1_FILE
	if [ -n "${!file}" ]; then
		[ -z "${!name}" ] || fail "set $name or $file, not both"
		default=$(<"${!file}")
	fi
	export "$name=${!name:-$default}"
	unset "$file"
}

own_directories() {
	local directory
	for directory in "$PGDATA" ${POSTGRES_INITDB_WALDIR:+"$POSTGRES_INITDB_WALDIR"}; do
		mkdir -p "$directory"
		find "$directory" ! -user postgres -exec chown --no-dereference postgres {} +
		chmod 700 "$directory"
	done
}

# initdb wants a name for its user, which one given with --user may lack.
with_user_name() {
	if id -un >/dev/null 2>&1; then
		"$@"
		return
	fi
	local names
	names=$(mktemp -d)
	echo "postgres:x:$(id -u):$(id -g)::$PGDATA:/bin/false" >"$names/passwd"
	echo "postgres:x:$(id -g):" >"$names/group"
	LD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_PASSWD=$names/passwd NSS_WRAPPER_GROUP=$names/group "$@"
	rm -r "$names"
}

sql() {
	PGHOST='' PGHOSTADDR='' psql --no-psqlrc --no-password --set=ON_ERROR_STOP=1 \
		--username="$POSTGRES_USER" --dbname="$POSTGRES_DB" "$@"
}

run_script() {
	echo "sluice: running $1"
	# shellcheck disable=SC1090 # the user's own
	case $1 in
	*.sh) if [ -x "$1" ]; then "$1"; else . "$1"; fi ;;
	*.sql) sql --file="$1" ;;
	*.sql.gz) gzip -dc "$1" | sql ;;
	*.sql.xz) xz -dc "$1" | sql ;;
	*.sql.zst) zstd -dc "$1" | sql ;;
	*) echo "sluice: that is no script; ignored" ;;
	esac
}

create_cluster() {
	local script options
	if [ -z "$POSTGRES_PASSWORD" ] && [ "$POSTGRES_HOST_AUTH_METHOD" != trust ]; then
		fail "a new cluster needs POSTGRES_PASSWORD, or POSTGRES_HOST_AUTH_METHOD=trust to let anyone in"
	fi
	[ -r /docker-entrypoint-initdb.d ] || fail "cannot read /docker-entrypoint-initdb.d"

	eval "options=($POSTGRES_INITDB_ARGS)"
	with_user_name initdb --username="$POSTGRES_USER" --no-instructions \
		--pwfile=<(printf '%s\n' "$POSTGRES_PASSWORD") \
		${POSTGRES_INITDB_WALDIR:+"--waldir=$POSTGRES_INITDB_WALDIR"} "${options[@]}"
	echo "host all all all ${POSTGRES_HOST_AUTH_METHOD:-scram-sha-256}" >>"$PGDATA/pg_hba.conf"

	# No client may get in from outside before the scripts are done.
	export PGPASSWORD=${PGPASSWORD:-$POSTGRES_PASSWORD}
	NOTIFY_SOCKET='' pg_ctl start --options="$(printf '%q ' "$@" -c listen_addresses= -p "${PGPORT:-5432}")"
	sql --dbname=postgres --set="name=$POSTGRES_DB" <<'END'
SELECT format('CREATE DATABASE %I', :'name') WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = :'name') \gexec
END
	shopt -s nullglob
	for script in /docker-entrypoint-initdb.d/*; do
		run_script "$script"
	done
	pg_ctl stop --mode=fast
	unset PGPASSWORD
}

[[ $1 != -* ]] || set -- postgres "$@"
[ "$1" = postgres ] || exec "$@"
for argument in "$@"; do
	case $argument in
	'-?' | --help | -V | --version | --describe-config) exec "$@" ;;
	esac
done

read_variable POSTGRES_PASSWORD ''
read_variable POSTGRES_USER postgres
read_variable POSTGRES_DB "$POSTGRES_USER"
read_variable POSTGRES_INITDB_ARGS ''

if [ "$(id -u)" = 0 ]; then
	own_directories
	HOME=~postgres exec setpriv --reuid=postgres --regid=postgres --init-groups "$0" "$@"
fi

if [ ! -s "$PGDATA/PG_VERSION" ]; then
	# An empty cluster beside the real one would look like lost data.
	for other in /var/lib/postgresql/{.,data,*/docker}/PG_VERSION; do
		[ ! -s "$other" ] || fail "${other%/*} has a cluster, but PGDATA is $PGDATA"
	done
	create_cluster "${@:2}"
fi
unset "${!POSTGRES_@}"
exec "$@"
