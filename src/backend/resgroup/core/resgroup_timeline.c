/*-------------------------------------------------------------------------
 *
 * resgroup_timeline.c
 *	  The history of a position that only grows, in bounded space.
 *
 * Recent points are all kept.  Older ones are thinned out, so that the distance
 * between two stays a few percent of their age.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/core/resgroup_timeline.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "steering_core.h"

static void
thin_out(ResGroupTimeline *timeline, int64 now_ns)
{
	ResGroupMoment *points = timeline->points;
	double		least_gap = HUGE_VAL;
	int			victim = 1;

	for (int i = 1; i < timeline->npoints - 1; i++)
	{
		double		gap = (double) (points[i + 1].time_ns - points[i - 1].time_ns) /
			(now_ns - points[i].time_ns + 1);

		if (gap < least_gap)
		{
			least_gap = gap;
			victim = i;
		}
	}
	timeline->npoints--;
	memmove(&points[victim], &points[victim + 1], (timeline->npoints - victim) * sizeof(ResGroupMoment));
}

void
resgroup_timeline_add(ResGroupTimeline *timeline, uint64 position, int64 now_ns)
{
	position = Max(position, resgroup_timeline_latest(timeline));
	if (timeline->npoints == lengthof(timeline->points))
		thin_out(timeline, now_ns);
	timeline->points[timeline->npoints].time_ns = now_ns;
	timeline->points[timeline->npoints++].position = position;
}

uint64
resgroup_timeline_latest(const ResGroupTimeline *timeline)
{
	return timeline->npoints > 0 ? timeline->points[timeline->npoints - 1].position : 0;
}

/* How long ago a position was passed, or else how long the history is */
int64
resgroup_timeline_age_ns(const ResGroupTimeline *timeline, uint64 position, int64 now_ns)
{
	const ResGroupMoment *point;

	if (position >= resgroup_timeline_latest(timeline))
		return 0;

	point = &timeline->points[timeline->npoints - 1];
	while (point > timeline->points && point[-1].position > position)
		point--;
	if (point == timeline->points)
		return now_ns - point->time_ns;

	return now_ns - point->time_ns + (double) (point->time_ns - point[-1].time_ns) *
		(point->position - position) / (point->position - point[-1].position);
}

/* Growth in a second, over at least the last window_ns if there is so much */
double
resgroup_timeline_speed(const ResGroupTimeline *timeline, int64 window_ns)
{
	const ResGroupMoment *last = &timeline->points[Max(timeline->npoints - 1, 0)];
	const ResGroupMoment *first = last;

	while (first > timeline->points && last->time_ns - first->time_ns < window_ns)
		first--;
	return (double) (last->position - first->position) * NS_PER_S /
		Max(last->time_ns - first->time_ns, window_ns / 2);
}
