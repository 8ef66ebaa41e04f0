-- Autovacuum gives way only to one who has waited for `deadlock_timeout`. This wait holds up no call.
SET LOCAL lock_timeout = '5s';
LOCK jobs, arrivals, lanes, tenants IN SHARE UPDATE EXCLUSIVE MODE;

-- Calls take the tables in several orders, so on a busy store one would always hold a table and wait for another.
-- They wait at the guard instead, while those under way end.
SET LOCAL lock_timeout = '3s';
SELECT pg_advisory_xact_lock('format'::regclass::int, 1);

-- That leaves the callers' transactions.
SET LOCAL lock_timeout = '100ms';
LOCK jobs, arrivals, lanes, tenants;
