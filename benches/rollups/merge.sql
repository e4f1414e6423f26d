-- Writes only the rows that differ. A hash join cannot match NULLs, so stand-ins replace them.
WITH differing AS MATERIALIZED (
  SELECT stored.ctid AS place, fresh.*
  FROM ranking AS fresh FULL JOIN merged AS stored
    ON (fresh.sku, fresh.grouping_id, fresh.rank, coalesce(fresh.price, -1), coalesce(fresh.available::int, -1),
        coalesce(fresh.brand, ''), coalesce(fresh.category, ''))
     = (stored.sku, stored.grouping_id, stored.rank, coalesce(stored.price, -1), coalesce(stored.available::int, -1),
        coalesce(stored.brand, ''), coalesce(stored.category, ''))
  WHERE fresh.sku IS NULL OR stored.sku IS NULL
), deleted AS (
  DELETE FROM merged WHERE ctid = ANY(ARRAY(SELECT place FROM differing WHERE place IS NOT NULL))
)
INSERT INTO merged SELECT brand, category, available, grouping_id, rank, sku, price FROM differing WHERE place IS NULL;
