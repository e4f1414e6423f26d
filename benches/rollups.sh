#!/usr/bin/env bash
# Times the ten cheapest products for every combination of brand, category and availability:
# feedmill's rollup phase against plain SQL on the same PostgreSQL. It checks that both store the same rows.
#
# usage: benches/rollups.sh FIRST.csv REPEAT.csv [ROUNDS]
#
#   FEEDMILL                     the binary; default target/release/feedmill
#   FEEDMILL_TEST_POSTGRES_URL   a throwaway server; by default one is started with the bench profile
set -euo pipefail
(($# == 2 || $# == 3)) || { sed -n '2,/^set /s/^# \{0,1\}//p' "$0"; exit 2; }
root=$(cd "$(dirname "$0")/.." && pwd)
here=$root/benches/rollups feedmill=${FEEDMILL:-$root/target/release/feedmill}
first=$(realpath "$1") repeat=$(realpath "$2") rounds=${3:-3}

if [[ ! ${FEEDMILL_TEST_POSTGRES_URL:-} ]]; then
  servers=$(mktemp -d)
  chmod 755 "$servers"
  trap '"$root/scripts/servers" --dir "$servers" stop; rm -rf "$servers"' EXIT
  eval "$("$root/scripts/servers" --dir "$servers" --profile bench start postgres)"
fi
export DATABASE_URL=${FEEDMILL_TEST_POSTGRES_URL%/*}/feedmill_rollups_bench
export PGOPTIONS='-c work_mem=1GB -c jit=off -c client_min_messages=warning'

sql() { psql -XqAt -v ON_ERROR_STOP=1 "$DATABASE_URL" "$@"; }
drop() { psql -Xq "$FEEDMILL_TEST_POSTGRES_URL" -c 'DROP DATABASE IF EXISTS feedmill_rollups_bench' "$@"; }
# Nobody is to pay for the vacuum or the checkpoint that the step before has made due.
settle() { sql -c 'VACUUM ANALYZE' -c CHECKPOINT; }
time_feedmill() { PGOPTIONS='' FEED=$1 "$feedmill" run "$here/feed.yaml" 2>/dev/null | grep -oE '"rollup":[0-9.]+' | cut -d: -f2; }
time_sql() {
  local TIMEFORMAT=%R
  settle
  { time sql -1 -f "$here/$1.sql" 2>&3; } 3>&2 2>&1
}
check() {
  local rows='SELECT count(*), sum(hashtextextended((brand, category, available, grouping_id, rank, sku, price)::text, 0)) FROM'
  [[ $(sql -c "$rows cheapest") == "$(sql -c "$rows $1")" ]] || { echo "cheapest and $1 differ" >&2; exit 1; }
}
report() {
  awk -v name="$1" -v own="$2" -v rebuild="$3" -v merge="${4:-}" 'BEGIN {
    best = merge != "" && merge < rebuild ? merge : rebuild
    printf "%-9s %8.2f %12.2f %10s %8.1f\n", name, own, rebuild, merge == "" ? "-" : sprintf("%.2f", merge), best / own
  }'
}

echo "delivery  feedmill  SQL rebuild  SQL merge  speedup"
for ((round = 0; round < rounds; round++)); do
  drop -c 'CREATE DATABASE feedmill_rollups_bench' -c CHECKPOINT
  own=$(time_feedmill "$first")
  sql -f "$here/ranking.sql"
  rebuild=$(time_sql rebuild)
  check rebuilt
  report first "$own" "$rebuild"

  sql -c 'ALTER TABLE rebuilt RENAME TO merged'
  settle
  own=$(time_feedmill "$repeat")
  rebuild=$(time_sql rebuild) merge=$(time_sql merge)
  check rebuilt
  check merged
  report repeat "$own" "$rebuild" "$merge"
done
sql -c "SELECT count(*) || ' rows in ' || count(*) FILTER (WHERE rank = 1) || ' groups' FROM cheapest"
drop
