#!lua flags=allow-oom
-- Lists a queue in its namespace. It is a script so that a worker can start, and drain, when memory is full.
-- KEYS: the namespace. ARGV: the queue's name.

return redis.call('SADD', KEYS[1] .. ':queues', ARGV[1])
