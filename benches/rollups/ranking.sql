-- The same ranking in plain SQL. It reads the wide table once and sorts it only twice, by bytes:
-- the groupings by brand refine one sort, and the coarse ones rank only the winners of finer ones.
CREATE OR REPLACE VIEW ranking AS
WITH narrow AS MATERIALIZED (
  SELECT brand COLLATE "C" AS brand, category COLLATE "C" AS category, available, sku, price FROM products
), fine AS MATERIALIZED (
  SELECT *, row_number() OVER (PARTITION BY brand, category, available ORDER BY price, sku) AS in_all,
            row_number() OVER (PARTITION BY brand, category ORDER BY price, sku) AS in_pair,
            row_number() OVER (PARTITION BY brand, available ORDER BY price, sku) AS in_brand
  FROM narrow
), by_brand AS MATERIALIZED (
  SELECT brand, available, in_brand AS rank, sku, price FROM fine WHERE in_brand <= 10
), by_category AS MATERIALIZED (
  SELECT * FROM (
    SELECT category, available, row_number() OVER (PARTITION BY category, available ORDER BY price, sku) AS rank, sku, price
    FROM narrow
  ) AS ranked WHERE rank <= 10
)
SELECT * FROM (
  SELECT brand, category, available, 0 AS grouping_id, in_all AS rank, sku, price FROM fine
  UNION ALL SELECT brand, category, NULL, 1, in_pair, sku, price FROM fine
  UNION ALL SELECT brand, NULL, available, 2, rank, sku, price FROM by_brand
  UNION ALL SELECT brand, NULL, NULL, 3, row_number() OVER (PARTITION BY brand ORDER BY price, sku), sku, price FROM by_brand
  UNION ALL SELECT NULL, category, available, 4, rank, sku, price FROM by_category
  UNION ALL SELECT NULL, category, NULL, 5, row_number() OVER (PARTITION BY category ORDER BY price, sku), sku, price FROM by_category
  UNION ALL SELECT NULL, NULL, available, 6, row_number() OVER (PARTITION BY available ORDER BY price, sku), sku, price FROM by_category
  UNION ALL SELECT NULL, NULL, NULL, 7, row_number() OVER (ORDER BY price, sku), sku, price FROM by_category
) AS ranked WHERE rank <= 10;
