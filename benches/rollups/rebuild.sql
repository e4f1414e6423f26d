-- Makes the table anew, with the index that feedmill's has, and swaps it in.
CREATE TABLE rebuilding AS TABLE ranking;
CREATE INDEX ON rebuilding (grouping_id, brand, category, available, rank);
DROP TABLE IF EXISTS rebuilt;
ALTER TABLE rebuilding RENAME TO rebuilt;
