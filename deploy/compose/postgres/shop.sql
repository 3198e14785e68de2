-- Debezium's own tables, in a schema whose topics lakesink does not mirror.
CREATE SCHEMA debezium;
CREATE TABLE debezium.signals (id varchar(64) PRIMARY KEY, type varchar(32) NOT NULL, data text);
CREATE TABLE debezium.heartbeat (id integer PRIMARY KEY, beat timestamptz NOT NULL);
INSERT INTO debezium.heartbeat VALUES (1, now());

CREATE TABLE customers (
    id        serial PRIMARY KEY,
    email     text NOT NULL,
    city      text,
    joined_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE products (
    id    serial PRIMARY KEY,
    name  text NOT NULL,
    price numeric(10, 2) NOT NULL
);

CREATE TABLE orders (
    id          bigserial PRIMARY KEY,
    customer_id integer NOT NULL REFERENCES customers,
    product_id  integer NOT NULL REFERENCES products,
    total       numeric(10, 2) NOT NULL,
    status      text NOT NULL,
    placed_at   timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON orders (id) WHERE status <> 'delivered';

CREATE FUNCTION one_of(VARIADIC texts text[]) RETURNS text LANGUAGE sql
    RETURN texts[1 + floor(random() * cardinality(texts))];

CREATE FUNCTION some_city() RETURNS text LANGUAGE sql
    RETURN one_of('Austin', 'Kraków', 'Lagos', 'Lisbon', 'Osaka', 'Pune', 'Zürich', NULL);

INSERT INTO customers (email, city)
SELECT 'customer' || n || '@example.com', some_city() FROM generate_series(1, 200) AS n;

INSERT INTO products (name, price)
SELECT material || ' ' || ware, 5 + random() * 90
FROM unnest(ARRAY['Bamboo', 'Copper', 'Glass', 'Oak']) AS material, unnest(ARRAY['bowl', 'jar', 'lamp', 'mug', 'tray']) AS ware;

-- A moment's changes: an order is placed, and some move on or are withdrawn. Now and then a price or a city changes.
CREATE PROCEDURE trade() LANGUAGE sql AS $$
    INSERT INTO orders (customer_id, product_id, total, status)
    SELECT 1 + floor(random() * 200), id, price, 'placed' FROM products ORDER BY random() LIMIT 1;

    UPDATE orders SET status = CASE status WHEN 'placed' THEN 'paid' WHEN 'paid' THEN 'shipped' ELSE 'delivered' END
    WHERE status <> 'delivered' AND random() < 0.1;

    DELETE FROM orders WHERE status = 'placed' AND random() < 0.01;
    UPDATE products SET price = price * (0.95 + random() / 10) WHERE random() < 0.005;
    UPDATE customers SET city = some_city() WHERE random() < 0.001;
$$;

DO $$ BEGIN FOR n IN 1..500 LOOP CALL trade(); END LOOP; END $$;
