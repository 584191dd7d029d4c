/*-------------------------------------------------------------------------
 *
 * resgroup_chain.c
 *	  The chain of slots that a process is subject to.
 *
 * It has up to two paths: from the session's own group to its root, and the same
 * from the group that a rule has moved its statement to.  A group with "per" stands
 * in a path twice.  The tenant's slot limits the process, and the group's own only
 * counts it.  With no room for the tenant, the group's own slot limits it, together
 * with any others in that position.
 *
 * Limiting links are in one order for all processes, deepest first, so that those
 * who queue for places in several cannot deadlock.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/shared/resgroup_chain.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "shared_layer.h"

/* The slots of a path, from the leaf up */
typedef struct Path
{
	int			length;
	ResGroupSlot *groups[RESGROUP_MAX_DEPTH];
	ResGroupSlot *limiting[RESGROUP_MAX_DEPTH]; /* NULL for want of a key */
} Path;

typedef struct Builder
{
	ResGroupChain *chain;
	const ResGroupIdentity *identity;
	bool		may_make_tenants;
	Oid			missing_parent;
	int			depths[RESGROUP_MAX_LINKS]; /* 0 for a link that only counts */
} Builder;

/* The index of a slot in a chain, or -1 */
int
resgroup_chain_find(const ResGroupChain *chain, const ResGroupSlot *slot)
{
	for (int i = 0; i < chain->nlinks; i++)
	{
		if (chain->links[i].slot == slot && resgroup_handle_is_live(chain->links[i]))
			return i;
	}
	return -1;
}

static void
add_link(Builder *builder, ResGroupSlot *slot, int depth)
{
	ResGroupChain *chain = builder->chain;
	int			i = resgroup_chain_find(chain, slot);
	ResGroupHandle link;

	/* Where the paths meet, the second can make a link limit that did not. */
	if (i >= 0 && builder->depths[i] >= depth)
		return;
	link = i >= 0 ? chain->links[i] : resgroup_slot_reference(slot);
	if (i < 0)
		i = chain->nlinks++;

	for (; i > 0 && (builder->depths[i - 1] < depth ||
					 (builder->depths[i - 1] == depth && chain->links[i - 1].slot > slot)); i--)
	{
		chain->links[i] = chain->links[i - 1];
		builder->depths[i] = builder->depths[i - 1];
	}
	chain->links[i] = link;
	builder->depths[i] = depth;
	chain->nlimiting += (depth > 0);
}

/* Returns NULL if the tenant is yet to be made. */
static ResGroupSlot *
tenant_of(Builder *builder, ResGroupSlot *group_slot)
{
	ResGroupTenantId tenant;
	ResGroupSlot *slot;

	memset(&tenant, 0, sizeof(tenant));
	tenant.groupid = group_slot->groupid;
	tenant.per = group_slot->options[RESGROUP_OPT_PER];
	switch (tenant.per)
	{
		case RESGROUP_PER_GROUP:
			return group_slot;
		case RESGROUP_PER_ROLE:
			tenant.objectid = MyProc->roleId;
			break;
		case RESGROUP_PER_DATABASE:
			tenant.objectid = MyDatabaseId;
			break;
		case RESGROUP_PER_SESSION:
			tenant.session.pid = builder->identity->session_pid;
			tenant.session.start = builder->identity->session_start;
			break;
		case RESGROUP_PER_KEY:
			tenant.key = builder->identity->key;
			break;
	}

	slot = resgroup_tenant_find(&tenant);
	if (slot != NULL || !builder->may_make_tenants)
		return slot;
	slot = resgroup_tenant_make(&tenant, group_slot);
	return slot ? slot : group_slot;
}

/* Returns false if a tenant is yet to be made. */
static bool
add_path(Builder *builder, ResGroupHandle leaf, bool awaits_key, Path *path)
{
	ResGroupSlot *slot = resgroup_handle_is_live(leaf) ? leaf.slot : NULL;

	for (path->length = 0; slot != NULL && path->length < RESGROUP_MAX_DEPTH; path->length++)
	{
		Oid			parent = slot->options[RESGROUP_OPT_PARENT];

		path->groups[path->length] = slot;
		slot = OidIsValid(parent) ? resgroup_slot_find(parent) : NULL;
		if (OidIsValid(parent) && slot == NULL)
			builder->missing_parent = parent;
	}

	for (int i = 0; i < path->length; i++)
	{
		ResGroupSlot *group = path->groups[i];

		path->limiting[i] = NULL;
		if (!awaits_key || group->options[RESGROUP_OPT_PER] != RESGROUP_PER_KEY)
		{
			if ((path->limiting[i] = tenant_of(builder, group)) == NULL)
				return false;
			add_link(builder, path->limiting[i], path->length - i);
		}
		add_link(builder, group, 0);
	}
	return true;
}

/* Note who draws from each parent, and take the lane of the path if it is lower. */
static void
finish_path(ResGroupChain *chain, const Path *path)
{
	ResGroupPoolKind pool = RESGROUP_POOL_NONE;
	ResGroupSlot *leaf = NULL;
	ResGroupSlot *top = NULL;
	int			child = -1;

	for (int i = 0; i < path->length; i++)
	{
		ResGroupSlot *slot = path->limiting[i];
		int			index;

		if (slot == NULL)
			continue;
		index = resgroup_chain_find(chain, slot);
		if (chain->child_of[index] < 0)
			chain->child_of[index] = child;
		child = index;

		leaf = leaf ? leaf : slot;
		if (slot->options[RESGROUP_OPT_PRIORITY] == RESGROUP_PRIORITY_BACKGROUND)
		{
			pool = RESGROUP_POOL_BACKGROUND;
			top = slot;
		}
		else if (slot->options[RESGROUP_OPT_CPU_WEIGHT] > 0 && pool != RESGROUP_POOL_BACKGROUND)
		{
			pool = RESGROUP_POOL_WEIGHTED;
			top = slot;
		}
	}

	if (pool > chain->pool)
	{
		chain->pool = pool;
		chain->lane = leaf;
		chain->lane_parent = top;
	}
	if (path->length > 0 && chain->home == NULL)
	{
		chain->group.groupid = path->groups[0]->groupid;
		chain->group.slot = path->groups[0];
		chain->home = path->limiting[0] ? path->limiting[0] : path->groups[0];
	}
}

static ResGroupSlot *
lowest_cpu_limit(const ResGroupChain *chain)
{
	ResGroupSlot *lowest = NULL;

	for (int i = 0; i < chain->nlimiting; i++)
	{
		double		limit = chain->links[i].slot->options[RESGROUP_OPT_CPU_RATE];

		if (limit > 0 && (lowest == NULL || limit < lowest->options[RESGROUP_OPT_CPU_RATE]))
			lowest = chain->links[i].slot;
	}
	return lowest;
}

static void
unreference(const ResGroupChain *chain)
{
	for (int i = 0; i < chain->nlinks; i++)
		resgroup_slot_unreference(chain->links[i]);
}

/*
 * Make a chain, with a reference to each link.  Cannot fail.  Returns a parent
 * that had to be left out because it has no slot, if any.
 */
Oid
resgroup_chain_build(ResGroupChain *chain, const ResGroupChainInputs *inputs)
{
	Builder		builder = {.chain = chain,.identity = inputs->identity};
	Path		own;
	Path		ruled;

	memset(chain, 0, offsetof(ResGroupChain, links));
	memset(chain->child_of, -1, sizeof(chain->child_of));
	if (!OidIsValid(inputs->own.groupid) && !OidIsValid(inputs->ruled.groupid))
		return InvalidOid;

	LWLockAcquire(ResourceGroupLock, LW_SHARED);
	while (!add_path(&builder, inputs->ruled, false, &ruled) ||
		   !add_path(&builder, inputs->own, inputs->awaits_key, &own))
	{
		unreference(chain);
		chain->nlinks = chain->nlimiting = 0;
		builder.may_make_tenants = true;
		LWLockRelease(ResourceGroupLock);
		LWLockAcquire(ResourceGroupLock, LW_EXCLUSIVE);
	}

	finish_path(chain, &ruled);
	finish_path(chain, &own);
	if (chain->pool == RESGROUP_POOL_NONE)
		chain->lane = lowest_cpu_limit(chain);
	LWLockRelease(ResourceGroupLock);

	return builder.missing_parent;
}

void
resgroup_chain_release(const ResGroupChain *chain)
{
	if (chain->nlinks == 0)
		return;
	LWLockAcquire(ResourceGroupLock, LW_SHARED);
	unreference(chain);
	LWLockRelease(ResourceGroupLock);
}

bool
resgroup_chain_equal(const ResGroupChain *a, const ResGroupChain *b)
{
	if (memcmp(a, b, offsetof(ResGroupChain, links)) != 0)
		return false;
	for (int i = 0; i < a->nlinks; i++)
	{
		if (a->links[i].slot != b->links[i].slot || a->links[i].groupid != b->links[i].groupid)
			return false;
	}
	return true;
}

/* Might a process with this chain be made to sleep? */
bool
resgroup_chain_is_limited(const ResGroupChain *chain)
{
	for (int i = 0; i < chain->nlimiting; i++)
	{
		ResGroupSlot *slot = chain->links[i].slot;

		if (resgroup_handle_is_live(chain->links[i]) &&
			(pg_atomic_read_u32(&slot->limited_rates) != 0 || chain->pool != RESGROUP_POOL_NONE ||
			 slot->options[RESGROUP_OPT_MAX_REPLICATION_LAG] > 0))
			return true;
	}
	return false;
}
