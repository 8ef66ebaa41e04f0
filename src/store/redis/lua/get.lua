#!lua flags=no-writes
-- ARGV: ids.
-- Result: the jobs.
-- Uses: keys job

return load_jobs(ARGV, true)
