-- A shop's tables as Rails' migrations make them on SQLite.
CREATE TABLE brands (
  id integer PRIMARY KEY AUTOINCREMENT NOT NULL,
  name varchar NOT NULL,
  created_at datetime(6) NOT NULL,
  updated_at datetime(6) NOT NULL
);
CREATE UNIQUE INDEX index_brands_on_name ON brands (name);

CREATE TABLE products (
  id integer PRIMARY KEY AUTOINCREMENT NOT NULL,
  vendor varchar NOT NULL,
  sku varchar NOT NULL,
  title varchar NOT NULL,
  brand_id bigint,
  discontinued boolean DEFAULT FALSE NOT NULL,
  views integer DEFAULT 0 NOT NULL,
  created_at datetime(6) NOT NULL,
  updated_at datetime(6) NOT NULL,
  FOREIGN KEY (brand_id) REFERENCES brands (id)
);
CREATE UNIQUE INDEX index_products_on_vendor_and_sku ON products (vendor, sku);
CREATE INDEX index_products_on_brand_id ON products (brand_id);

CREATE TABLE tags (
  id integer PRIMARY KEY AUTOINCREMENT NOT NULL,
  name varchar NOT NULL,
  created_at datetime(6) NOT NULL,
  updated_at datetime(6) NOT NULL
);
CREATE UNIQUE INDEX index_tags_on_name ON tags (name);

CREATE TABLE taggings (
  id integer PRIMARY KEY AUTOINCREMENT NOT NULL,
  product_id bigint NOT NULL,
  tag_id bigint NOT NULL,
  FOREIGN KEY (product_id) REFERENCES products (id),
  FOREIGN KEY (tag_id) REFERENCES tags (id)
);
CREATE UNIQUE INDEX index_taggings_on_product_id_and_tag_id ON taggings (product_id, tag_id);

CREATE TABLE variants (
  id integer PRIMARY KEY AUTOINCREMENT NOT NULL,
  product_id bigint NOT NULL,
  position integer NOT NULL,
  code varchar NOT NULL,
  price decimal(10,2) NOT NULL,
  retired boolean DEFAULT FALSE NOT NULL,
  reserved integer DEFAULT 0 NOT NULL,
  created_at datetime(6) NOT NULL,
  updated_at datetime(6) NOT NULL,
  FOREIGN KEY (product_id) REFERENCES products (id)
);
CREATE UNIQUE INDEX index_variants_on_code ON variants (code);
CREATE UNIQUE INDEX index_variants_on_product_id_and_position ON variants (product_id, position);

CREATE TABLE orders (
  id integer PRIMARY KEY AUTOINCREMENT NOT NULL,
  product_id bigint NOT NULL,
  variant_id bigint NOT NULL,
  FOREIGN KEY (product_id) REFERENCES products (id),
  FOREIGN KEY (variant_id) REFERENCES variants (id)
);

CREATE VIEW offers AS
SELECT products.vendor, products.title, brands.name AS brand, variants.code, variants.price
FROM products
JOIN variants ON variants.product_id = products.id
LEFT JOIN brands ON brands.id = products.brand_id
WHERE NOT products.discontinued AND NOT variants.retired;
