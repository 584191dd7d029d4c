CREATE RESOURCE GROUP regress_1 WITH (memory_limit = '1.5GB', temp_space_limit = 2048, per = 'KEY');
CREATE RESOURCE GROUP regress_2 WITH (parent = regress_1, max_sessions = 3, max_queue_length = 4);
SELECT rgrpname, replace(rgrpoptions::text, (SELECT oid::text FROM edb_resource_group WHERE rgrpname = 'regress_1'), 'OID')
FROM edb_resource_group WHERE rgrpname ~ '^regress_[12]$' ORDER BY 1;

ALTER RESOURCE GROUP regress_1 SET memory_limit = 'lots';
ALTER RESOURCE GROUP regress_1 SET memory_limit = -1;
ALTER RESOURCE GROUP regress_1 SET max_sessions = 1.5;
ALTER RESOURCE GROUP regress_1 SET per = tenant;
ALTER RESOURCE GROUP regress_1 SET parent = 1;
ALTER RESOURCE GROUP regress_1 SET parent = regress_missing;

-- no circles
ALTER RESOURCE GROUP regress_1 SET parent = regress_1;
ALTER RESOURCE GROUP regress_1 SET parent = regress_2;

-- six levels, however they are put together
CREATE RESOURCE GROUP regress_3 WITH (parent = regress_2);
CREATE RESOURCE GROUP regress_4;
CREATE RESOURCE GROUP regress_5 WITH (parent = regress_4);
CREATE RESOURCE GROUP regress_6 WITH (parent = regress_5);
CREATE RESOURCE GROUP regress_7 WITH (parent = regress_6);
ALTER RESOURCE GROUP regress_4 SET parent = regress_3;
DROP RESOURCE GROUP regress_7;
ALTER RESOURCE GROUP regress_4 SET parent = regress_3;
CREATE RESOURCE GROUP regress_7 WITH (parent = regress_6);

-- a parent is followed through a rename, and cannot be dropped
ALTER RESOURCE GROUP regress_1 RENAME TO regress_0;
SET edb_resource_group = regress_6;
SELECT group_name, active_processes FROM edb_all_resource_groups WHERE group_name ~ '^regress_[0-9]$' ORDER BY 1;
RESET edb_resource_group;
DROP RESOURCE GROUP regress_0 CASCADE;

SELECT 'DROP RESOURCE GROUP ' || rgrpname FROM edb_resource_group WHERE rgrpname ~ '^regress_[0-9]$' ORDER BY 1 DESC \gexec
