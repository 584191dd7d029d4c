CREATE RESOURCE GROUP open;
CREATE RESOURCE GROUP tenants;
CREATE ROLE regress_tenant;
CREATE ROLE regress_team;
CREATE ROLE regress_user IN ROLE regress_team;
CREATE VIEW acls AS
    SELECT rgrpname, regexp_replace(rgrpacl::text, '/[^,}]*', '', 'g') AS acl
    FROM edb_resource_group ORDER BY 1;

-- Anyone may choose a group until it is assigned to somebody
SET ROLE regress_user;
SET edb_resource_group = tenants;
SET edb_resource_group = open;
RESET ROLE;
ALTER ROLE regress_tenant SET edb_resource_group = tenants;
SET ROLE regress_user;
SET edb_resource_group = tenants;
\echo :LAST_ERROR_SQLSTATE
SELECT set_config('edb_resource_group', 'tenants', true);
RESET ROLE;

-- From the first GRANT or REVOKE on, only the privilege counts
GRANT USAGE ON RESOURCE GROUP tenants TO regress_team;
REVOKE ALL ON RESOURCE GROUP open FROM PUBLIC;
ALTER RESOURCE GROUP tenants SET max_concurrency = 5;
TABLE acls;
SET ROLE regress_user;
SET edb_resource_group = tenants;
SET edb_resource_group = open;
SET edb_resource_group = '';
GRANT USAGE ON RESOURCE GROUP open TO regress_user;
RESET ROLE;
GRANT USAGE ON RESOURCE GROUP open, tenants TO PUBLIC, regress_user;
SET ROLE regress_tenant;
SET edb_resource_group = open;
RESET ROLE;
REVOKE USAGE ON RESOURCE GROUP open, tenants FROM PUBLIC;

-- The privilege on the setting covers every group
GRANT SET ON PARAMETER edb_resource_group TO regress_tenant;
SET ROLE regress_tenant;
SET edb_resource_group = open;
RESET ROLE;
RESET edb_resource_group;
REVOKE SET ON PARAMETER edb_resource_group FROM regress_tenant;

GRANT SELECT ON RESOURCE GROUP open TO PUBLIC;
GRANT USAGE (a) ON RESOURCE GROUP open TO PUBLIC;
GRANT USAGE ON RESOURCE GROUP open TO regress_user WITH GRANT OPTION;
GRANT USAGE ON RESOURCE GROUP missing TO PUBLIC;
GRANT USAGE ON RESOURCE GROUP open TO regress_missing;

-- A grant depends on its role, and goes with its group
DROP ROLE regress_user;
DROP OWNED BY regress_user;
DROP ROLE regress_user;
TABLE acls;
DROP ROLE regress_tenant;
DROP RESOURCE GROUP tenants;
DROP RESOURCE GROUP open;
DROP ROLE regress_team;
