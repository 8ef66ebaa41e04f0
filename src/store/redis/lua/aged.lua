#!lua flags=no-writes
-- Finds the oldest finished jobs of one state, for `write` to delete.
-- ARGV: the state, the latest changedAt, the most to find.
-- Result: the jobs, without their data.
-- Uses: keys job

return load_jobs(up_to('finished:' .. ARGV[1], tonumber(ARGV[2]), ARGV[3]), false)
