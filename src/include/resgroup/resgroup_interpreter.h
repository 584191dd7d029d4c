/*-------------------------------------------------------------------------
 *
 * resgroup_interpreter.h
 *	  Safe points inside the interpreter of a procedural language.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/include/resgroup/resgroup_interpreter.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef RESGROUP_INTERPRETER_H
#define RESGROUP_INTERPRETER_H

typedef struct ResGroupInterpreter
{
	/*
	 * Makes the interpreter call ResGroupServeInterpreter() where it would
	 * next run a signal handler of its own.  Must be safe in a signal
	 * handler.
	 */
	void		(*nudge) (void);

	struct ResGroupInterpreter *volatile next;
} ResGroupInterpreter;

extern void ResGroupAddInterpreter(ResGroupInterpreter *interpreter);
extern void ResGroupNudgeInterpreters(void);
extern const char *ResGroupServeInterpreter(void);
extern void ResGroupLeaveInterpreter(void);

#endif							/* RESGROUP_INTERPRETER_H */
