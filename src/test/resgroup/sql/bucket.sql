CREATE EXTENSION test_resgroup;

-- Raises an error at the first property that does not hold.
SELECT test_bucket(seed => 20270102, rounds => 500);
SELECT test_account(seed => 20270104, rounds => 200);
SELECT count(test_scheduler(seed, cores => 2)) FROM generate_series(1, 4) AS seed;
SELECT test_scheduler(seed => 1, cores => 16);
SELECT test_scheduler(seed => 1, cores => 128);
SELECT test_fairness(seed => 1, rounds => 20);
