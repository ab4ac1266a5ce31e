-- The one index is the primary key: no unique id, no revision, no lookup by stream or subject.
CREATE TABLE audit (
    seq         bigint PRIMARY KEY,
    recorded_at timestamptz NOT NULL,
    stream      text NOT NULL,
    hash        bytea NOT NULL,
    payload     bytea NOT NULL
);

INSERT INTO audit VALUES (0, now(), '', sha256(''), '');

-- Both functions hash payloads before they take the lock, which is held until the commit is durable.
CREATE FUNCTION append_one(new_stream text, new_payload bytea) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    digest bytea := sha256(new_payload);
    head   bigint;
BEGIN
    PERFORM pg_advisory_xact_lock(1);
    INSERT INTO audit
        SELECT seq + 1, now(), new_stream, sha256(hash || digest), new_payload FROM audit ORDER BY seq DESC LIMIT 1
        RETURNING seq INTO head;
    RETURN head;
END $$;

CREATE FUNCTION append_batch(streams text[], payloads bytea[]) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    digests bytea[] := ARRAY(SELECT sha256(unnest(payloads)));
    hashes  bytea[] := '{}';
    digest  bytea;
    link    bytea;
    head    bigint;
BEGIN
    PERFORM pg_advisory_xact_lock(1);
    SELECT seq, hash INTO head, link FROM audit ORDER BY seq DESC LIMIT 1;
    FOREACH digest IN ARRAY digests LOOP
        link := sha256(link || digest);
        hashes := array_append(hashes, link);
    END LOOP;
    INSERT INTO audit
        SELECT generate_series(head + 1, head + cardinality(hashes)), now(), unnest(streams), unnest(hashes), unnest(payloads);
    RETURN head + cardinality(hashes);
END $$;

-- Counts the rows in (after, upto] whose link holds.
CREATE FUNCTION count_linked(after bigint, upto bigint) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT count(*) FROM (
        SELECT hash = sha256(lag(hash) OVER (ORDER BY seq) || digest) AS linked
        FROM (SELECT seq, hash, sha256(payload) AS digest FROM audit WHERE seq BETWEEN after AND upto ORDER BY seq OFFSET 0) AS hashed
    ) AS links WHERE linked
$$;
