CREATE EXTENSION test_resgroup;

-- Raises an error at the first property that does not hold.
SELECT test_bucket(seed => 20270102, rounds => 500);
SELECT test_account(seed => 20270104, rounds => 200);
