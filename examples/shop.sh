#!/usr/bin/env bash
# Trains, updates and rolls back a shop's model from $DATABASE, as docs/operations.md describes.
set -euo pipefail
shopt -s nullglob
cd "$(dirname "$0")"
umask 077  # a model holds every customer's history
mkdir -p nights
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

orders="SELECT order_id, customer_id, product_id, ordered_at FROM orders o
        WHERE NOT EXISTS (SELECT FROM erased_customers e WHERE e.customer_id = o.customer_id)"
sql() { psql "$DATABASE" -X "$@"; }
catalogue() { sql --csv -c "SELECT product_id, name, brand, price FROM products" > "$work/products.csv"; }
take_turns() { exec 9> lock; flock 9; }

# shop.graphcf = the night's model $1 + later orders + today's catalogue, recalls and erasures
publish() {
  catalogue
  sql -At -c "SELECT product_id FROM products WHERE recalled" > "$work/recalled"
  sql -At -c "SELECT customer_id FROM erased_customers" > "$work/erased"
  for night in nights/*.graphcf; do graphcf update "$night" --forget-file "$work/erased"; done
  trained=$(basename "$1" .graphcf)
  rm -f next.graphcf  # a file that is replaced hands on its blocks, even of recalls that have ended
  graphcf update "$1" "$DATABASE" --out next.graphcf \
    --query "$orders AND ordered_at > timestamptz '$trained' - interval '1 day'" \
    --catalog "$work/products.csv" --block-file "$work/recalled" --forget-file "$work/erased"
  mv next.graphcf shop.graphcf
  ln -sfn "$1" current
}

case $1 in
  nightly)
    tonight=nights/$(date -u +%Y%m%dT%H%M%SZ).graphcf
    catalogue
    graphcf train "$DATABASE" --query "$orders" --catalog "$work/products.csv" --out "$tonight"
    take_turns
    publish "$tonight"
    printf '%s\n' nights/*.graphcf | head -n -7 | while read -r old; do rm "$old"*; done ;;
  hourly)
    take_turns
    publish "$(readlink current)" ;;
  rollback)
    take_turns
    before=$(printf '%s\n' nights/*.graphcf | grep -B 1 -Fx "$(readlink current)" | head -n -1)
    publish "${before:?There is no earlier night.}" ;;
  *) echo "Usage: $0 nightly|hourly|rollback" >&2; exit 2 ;;
esac
