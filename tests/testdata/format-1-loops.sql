
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE FUNCTION public.goal_check_append() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
  -- A row inserted by hand. goal-sidecar takes the lock, gives positions and notifies by itself.
  IF NEW.commit_id = 0 OR NEW.position IS NULL THEN
    PERFORM pg_advisory_xact_lock(1196376396, TG_RELID::integer);
    NEW.position := (SELECT coalesce(max(position), 0) + 1 FROM events);
    PERFORM pg_notify('goal_events', NEW.position::text);
  END IF;
  PERFORM FROM events WHERE session = NEW.session AND seq = NEW.seq - 1;
  IF FOUND OR NEW.seq = 1 THEN
    RETURN NEW;
  END IF;
  RAISE 'events is append-only: give the next seq';
END $$;

CREATE FUNCTION public.goal_refuse_change() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
  RAISE 'events is append-only';
END $$;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE public.events (
    "position" bigint NOT NULL,
    session text NOT NULL COLLATE pg_catalog."C",
    seq bigint NOT NULL,
    phase text DEFAULT ''::text NOT NULL,
    copied boolean DEFAULT false NOT NULL,
    "time" bigint DEFAULT 0 NOT NULL,
    commit_id bigint DEFAULT 0 NOT NULL,
    actor text DEFAULT 'host'::text NOT NULL,
    request text COLLATE pg_catalog."C",
    request_hash text,
    type text NOT NULL,
    meta text,
    data text NOT NULL
);

CREATE TABLE public.goal_format (
    version integer NOT NULL
);

CREATE TABLE public.goal_heads (
    session text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    phase text NOT NULL
);

COPY public.events ("position", session, seq, phase, copied, "time", commit_id, actor, request, request_hash, type, meta, data) FROM stdin;
1	rejected	1	active	f	1799077590488	3377498638068258719	host	["r0","rejected"]	xTQXChfQTYYIWJpu	goal/change	{"completion":"verified"}	{"kind":"goal/change","version":1,"operation":"create","goal":{"id":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":1,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":0,"createdAt":1799077590488,"updatedAt":1799077590488}
2	rejected	2	active	f	1799077590493	3144969975193449846	host	["r1","rejected"]	yWz6mgSf3fS8NOKo	goal/round	\N	{"goalId":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":1,"round":1}
3	rejected	3	active	f	1799077590496	1243543605279051638	model	["r2","rejected"]	Y3DBMG4wIvNHA8Bp	goal/change	{"claim":{"evidence":"It builds"}}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":2,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":1,"createdAt":1799077590488,"updatedAt":1799077590496}
4	rejected	4	active	f	1799077590499	1835570966309309014	host	["r3","rejected"]	3EQV0MpfmGd4U_D4	goal/change	{"feedback":"Tests fail"}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":3,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":1,"createdAt":1799077590488,"updatedAt":1799077590499}
5	rejected	5	active	f	1799077590500	587647512895298193	host	["r4","rejected"]	Mqh20Km73o9rGNW8	goal/round	\N	{"goalId":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":3,"round":2}
6	rejected	6	active	f	1799077590501	1865585807674365092	model	["r5","rejected"]	SZco3uJG0ldjZxYG	goal/change	{"claim":{"evidence":"It builds"}}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":4,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":2,"createdAt":1799077590488,"updatedAt":1799077590501}
7	rejected	7	active	f	1799077590502	485710861553227959	host	["r6","rejected"]	gKFBGzamyAhIMb3-	goal/change	{"feedback":"Tests fail"}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":5,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":2,"createdAt":1799077590488,"updatedAt":1799077590502}
8	rejected	8	active	f	1799077590503	655734637430065436	host	["r7","rejected"]	0aO1ZMbkWH6jViu1	goal/round	\N	{"goalId":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":5,"round":3}
9	rejected	9	active	f	1799077590504	3866665774156599837	model	["r8","rejected"]	3nCZFBtXjpPmMHBt	goal/change	{"claim":{"evidence":"It builds"}}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":6,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":3,"createdAt":1799077590488,"updatedAt":1799077590504}
10	rejected	10	active	f	1799077590506	3158864969346019996	host	["r9","rejected"]	w7-9I_1gZ2cGVPnl	goal/change	{"feedback":"Tests fail"}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":7,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":3,"createdAt":1799077590488,"updatedAt":1799077590506}
11	rejected	11	active	f	1799077590507	3609055497136138967	host	["r10","rejected"]	kQ1vCWs-o82ldH95	goal/round	\N	{"goalId":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":7,"round":4}
12	rejected	12	active	f	1799077590507	2623784024111588180	model	["r11","rejected"]	yXXwOepGRrVYnzxX	goal/change	{"claim":{"evidence":"It builds"}}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":8,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":4,"createdAt":1799077590488,"updatedAt":1799077590507}
13	rejected	13	active	f	1799077590508	4237807684538830563	host	["r12","rejected"]	N1UvMFaGN92Gi02g	goal/change	{"feedback":"Tests fail"}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":9,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":4,"createdAt":1799077590488,"updatedAt":1799077590508}
14	rejected	14	active	f	1799077590508	2035688456939802484	host	["r13","rejected"]	xEl4b51wLrm_xpZO	goal/round	\N	{"goalId":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":9,"round":5}
15	rejected	15	active	f	1799077590509	2053022391382384479	model	["r14","rejected"]	_eSzI99-OTYibQgn	goal/change	{"claim":{"evidence":"It builds"}}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":10,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":5,"createdAt":1799077590488,"updatedAt":1799077590509}
16	rejected	16	active	f	1799077590509	2318170704161721244	host	["r15","rejected"]	YwJSnctwXqPqMZOL	goal/change	{"feedback":"Tests fail"}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":11,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":5,"createdAt":1799077590488,"updatedAt":1799077590509}
17	rejected	17	active	f	1799077590510	96691959539398369	host	["r16","rejected"]	1CtEcp5DIxDIpkag	goal/round	\N	{"goalId":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":11,"round":6}
18	rejected	18	active	f	1799077590510	4513657498379969639	model	["r17","rejected"]	q9w4SKHcD9D_p2nz	goal/change	{"claim":{"evidence":"It builds"}}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":12,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":6,"createdAt":1799077590488,"updatedAt":1799077590510}
19	rejected	19	active	f	1799077590511	202144038222912862	host	["r18","rejected"]	dutCUhnN2eRQJxwa	goal/change	{"feedback":"Tests fail"}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":13,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":6,"createdAt":1799077590488,"updatedAt":1799077590511}
20	rejected	20	active	f	1799077590512	3597409784733090712	host	["r19","rejected"]	ZuTJH1audW9Waqpy	goal/round	\N	{"goalId":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":13,"round":7}
21	rejected	21	active	f	1799077590512	1454364024271738700	model	["r20","rejected"]	YBbqaK9BTvxSY6lp	goal/change	{"claim":{"evidence":"It builds"}}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":14,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":7,"createdAt":1799077590488,"updatedAt":1799077590512}
22	rejected	22	active	f	1799077590513	4332201977103426986	host	["r21","rejected"]	UHi7dnpZccvOcTsD	goal/change	{"feedback":"Tests fail"}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":15,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":7,"createdAt":1799077590488,"updatedAt":1799077590513}
23	rejected	23	active	f	1799077590513	4223779011943442762	host	["r22","rejected"]	f-ZgluFxIOz8eXF0	goal/round	\N	{"goalId":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":15,"round":8}
24	rejected	24	active	f	1799077590514	1402921599729325174	model	["r23","rejected"]	10x4vVVE7aeJD6CW	goal/change	{"claim":{"evidence":"It builds"}}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":16,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":8,"createdAt":1799077590488,"updatedAt":1799077590514}
25	rejected	25	active	f	1799077590515	2047630885999158782	host	["r24","rejected"]	4dhbI3HxGjb879bF	goal/change	{"feedback":"Tests fail"}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":17,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":8,"createdAt":1799077590488,"updatedAt":1799077590515}
26	rejected	26	active	f	1799077590515	2550403096663716565	host	["r25","rejected"]	IE_fQRpq-f4idPd3	goal/round	\N	{"goalId":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":17,"round":9}
27	rejected	27	active	f	1799077590516	2859162826289932898	model	["r26","rejected"]	MlS90eBvHWbRTgEQ	goal/change	{"claim":{"evidence":"It builds"}}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":18,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":9,"createdAt":1799077590488,"updatedAt":1799077590516}
28	rejected	28	active	f	1799077590516	1665902862200032602	host	["r27","rejected"]	GTVvK4FdAyY3MgHz	goal/change	{"feedback":"Tests fail"}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":19,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":9,"createdAt":1799077590488,"updatedAt":1799077590516}
29	rejected	29	active	f	1799077590517	953702344821620518	host	["r28","rejected"]	jPwFxCib2HwMLuaI	goal/round	\N	{"goalId":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":19,"round":10}
30	rejected	30	active	f	1799077590517	2052464028662440369	model	["r29","rejected"]	mRcwWWbicg0sTuvm	goal/change	{"claim":{"evidence":"It builds"}}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":20,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":10,"createdAt":1799077590488,"updatedAt":1799077590517}
31	rejected	31	active	f	1799077590518	1062757778554874946	host	["r30","rejected"]	MaS-WtxFfAGBIQW_	goal/change	{"feedback":"Tests fail"}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":21,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":10,"createdAt":1799077590488,"updatedAt":1799077590518}
32	rejected	32	active	f	1799077590519	2861756833758766761	host	["r31","rejected"]	wSK0FcBI0YnB79EG	goal/round	\N	{"goalId":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":21,"round":11}
33	rejected	33	active	f	1799077590519	765273959872036139	model	["r32","rejected"]	1SADshFxU5InjXV_	goal/change	{"claim":{"evidence":"It builds"}}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":22,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":11,"createdAt":1799077590488,"updatedAt":1799077590519}
34	rejected	34	active	f	1799077590520	3999660255714537467	host	["r33","rejected"]	pFcaMU-MdhRVTQvL	goal/change	{"feedback":"Tests fail"}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":23,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":11,"createdAt":1799077590488,"updatedAt":1799077590520}
35	rejected	35	active	f	1799077590520	2320370204633991276	host	["r34","rejected"]	OKflsIL9uzivr5lT	goal/round	\N	{"goalId":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":23,"round":12}
36	rejected	36	active	f	1799077590521	2196940259723789759	model	["r35","rejected"]	YJoApp07sjYp5lON	goal/change	{"claim":{"evidence":"It builds"}}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":24,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":12,"createdAt":1799077590488,"updatedAt":1799077590521}
37	rejected	37	active	f	1799077590521	800874919361232575	host	["r36","rejected"]	SrXEcoTk-95u1CZQ	goal/change	{"feedback":"Tests fail"}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-3772003c-c62f-4954-9d43-d49d9ed4a732","revision":25,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":12,"createdAt":1799077590488,"updatedAt":1799077590521}
38	unmetered	1	active	f	1799077590522	3338789750081158888	host	["r37","unmetered"]	HvPxAPZtv_gwDKHK	goal/change	{"budget":{"tokens":1000,"costMicros":500,"idleRounds":3}}	{"kind":"goal/change","version":1,"operation":"create","goal":{"id":"goal-71d91abe-5cde-40fa-8d9c-47c7cc4d7554","revision":1,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":0,"createdAt":1799077590522,"updatedAt":1799077590522}
39	unmetered	2	active	f	1799077590523	63667830459227401	host	["r38","unmetered"]	NRTLtmmknDWuCYAK	goal/round	\N	{"goalId":"goal-71d91abe-5cde-40fa-8d9c-47c7cc4d7554","revision":1,"round":1}
40	unmetered	3	active	f	1799077590524	4474392347461908990	host	["r39","unmetered"]	0_K9dLLtDaUytL_Q	goal/round	\N	{"goalId":"goal-71d91abe-5cde-40fa-8d9c-47c7cc4d7554","revision":1,"round":2}
41	unmetered	4	active	f	1799077590525	1790981237440920817	host	["r40","unmetered"]	jE8n3C4Zydc0cTc8	goal/report	\N	{"goalId":"goal-71d91abe-5cde-40fa-8d9c-47c7cc4d7554","round":2,"elapsedMs":40}
42	unmetered	5	active	f	1799077590526	3447061976878084621	host	["r41","unmetered"]	qThieudEsDyGoaPO	goal/round	\N	{"goalId":"goal-71d91abe-5cde-40fa-8d9c-47c7cc4d7554","revision":1,"round":3}
43	unmetered	6	active	f	1799077590528	1780356473481693959	host	["r42","unmetered"]	gsi_3tHkEiKngXVh	goal/round	\N	{"goalId":"goal-71d91abe-5cde-40fa-8d9c-47c7cc4d7554","revision":1,"round":4}
44	unmetered	7	active	f	1799077590529	709992672657002171	host	["r43","unmetered"]	WGdSO6CLJY--SABL	goal/report	\N	{"goalId":"goal-71d91abe-5cde-40fa-8d9c-47c7cc4d7554","round":4,"elapsedMs":40}
45	unmetered	8	active	f	1799077590530	4230337460124335357	host	["r44","unmetered"]	x8dc0abz-eLLkEVE	goal/round	\N	{"goalId":"goal-71d91abe-5cde-40fa-8d9c-47c7cc4d7554","revision":1,"round":5}
46	unmetered	9	active	f	1799077590531	4130178648505286168	host	["r45","unmetered"]	VNUh5oXH_ulsL-VE	goal/round	\N	{"goalId":"goal-71d91abe-5cde-40fa-8d9c-47c7cc4d7554","revision":1,"round":6}
47	unmetered	10	active	f	1799077590532	3612451326363699528	host	["r46","unmetered"]	oBoeGCorjcJv2gFM	goal/report	\N	{"goalId":"goal-71d91abe-5cde-40fa-8d9c-47c7cc4d7554","round":6,"elapsedMs":40}
48	silent	1	active	f	1799077590533	3190122765792875708	host	["r47","silent"]	iXflDu9QHNOzPEe6	goal/change	\N	{"kind":"goal/change","version":1,"operation":"create","goal":{"id":"goal-18ee4b85-2e71-4160-8e2d-ecb5d735839f","revision":1,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":0,"createdAt":1799077590533,"updatedAt":1799077590533}
49	silent	2	active	f	1799077590534	86679054694394067	host	["r48","silent"]	7EwZ10nEFvAxHkfZ	goal/round	\N	{"goalId":"goal-18ee4b85-2e71-4160-8e2d-ecb5d735839f","revision":1,"round":1}
50	silent	3	active	f	1799077590534	1137172079939236489	host	["r49","silent"]	E-SiSTG7I2fU5KmW	goal/report	\N	{"goalId":"goal-18ee4b85-2e71-4160-8e2d-ecb5d735839f","round":1,"tokens":10}
51	silent	4	active	f	1799077590535	172234736043930570	host	["r50","silent"]	7VSfaUbZ6-nyXzXL	goal/round	\N	{"goalId":"goal-18ee4b85-2e71-4160-8e2d-ecb5d735839f","revision":1,"round":2}
52	silent	5	active	f	1799077590535	2269239237055137286	host	["r51","silent"]	R_PDNHHz1-weDT2T	goal/report	\N	{"goalId":"goal-18ee4b85-2e71-4160-8e2d-ecb5d735839f","round":2,"tokens":10}
53	silent	6	active	f	1799077590536	3059210532782358953	host	["r52","silent"]	nwlqPH-MXLIOH-6F	goal/round	\N	{"goalId":"goal-18ee4b85-2e71-4160-8e2d-ecb5d735839f","revision":1,"round":3}
54	silent	7	active	f	1799077590536	1761899464385401799	host	["r53","silent"]	CuHNSyzsH5bpDYJx	goal/report	\N	{"goalId":"goal-18ee4b85-2e71-4160-8e2d-ecb5d735839f","round":3,"tokens":10}
55	silent	8	active	f	1799077590537	3673207667630563049	host	["r54","silent"]	ZFPBFaxqiw-jqf9y	goal/round	\N	{"goalId":"goal-18ee4b85-2e71-4160-8e2d-ecb5d735839f","revision":1,"round":4}
56	silent	9	active	f	1799077590537	2798166359568584812	host	["r55","silent"]	uVcCY1QoXt-AgNow	goal/report	\N	{"goalId":"goal-18ee4b85-2e71-4160-8e2d-ecb5d735839f","round":4,"tokens":10}
57	silent	10	active	f	1799077590538	3612773635811298112	host	["r56","silent"]	UxBYk_W-69yxiuVv	goal/round	\N	{"goalId":"goal-18ee4b85-2e71-4160-8e2d-ecb5d735839f","revision":1,"round":5}
58	silent	11	active	f	1799077590538	1181334745801257567	host	["r57","silent"]	7udezP8zgYEWmMTZ	goal/report	\N	{"goalId":"goal-18ee4b85-2e71-4160-8e2d-ecb5d735839f","round":5,"tokens":10}
59	silent	12	active	f	1799077590539	2883377361781969086	host	["r58","silent"]	qhHsA_iGQm4N6fLo	goal/round	\N	{"goalId":"goal-18ee4b85-2e71-4160-8e2d-ecb5d735839f","revision":1,"round":6}
60	silent	13	active	f	1799077590539	3635525702856561359	host	["r59","silent"]	A450PPCKH3xLNC-S	goal/report	\N	{"goalId":"goal-18ee4b85-2e71-4160-8e2d-ecb5d735839f","round":6,"tokens":10}
61	silent	14	active	f	1799077590539	2264490624490756272	host	["r60","silent"]	MaeO9DoZHf--3AbG	goal/round	\N	{"goalId":"goal-18ee4b85-2e71-4160-8e2d-ecb5d735839f","revision":1,"round":7}
62	silent	15	active	f	1799077590540	3361266174233370163	host	["r61","silent"]	AkjPHUYY09D2iU_D	goal/report	\N	{"goalId":"goal-18ee4b85-2e71-4160-8e2d-ecb5d735839f","round":7,"tokens":10}
63	silent	16	active	f	1799077590540	678452925729673831	host	["r62","silent"]	mjqx5nJFIz7QGt3M	goal/round	\N	{"goalId":"goal-18ee4b85-2e71-4160-8e2d-ecb5d735839f","revision":1,"round":8}
64	silent	17	active	f	1799077590541	3327994751819473283	host	["r63","silent"]	nQabjaC1T7PA9tNr	goal/report	\N	{"goalId":"goal-18ee4b85-2e71-4160-8e2d-ecb5d735839f","round":8,"tokens":10}
65	silent	18	active	f	1799077590541	4599477280799008268	host	["r64","silent"]	VWr7NLGI-2ZBN6N_	goal/round	\N	{"goalId":"goal-18ee4b85-2e71-4160-8e2d-ecb5d735839f","revision":1,"round":9}
66	silent	19	active	f	1799077590542	3551630614919788623	host	["r65","silent"]	PYZo-fOy1hlfymcL	goal/report	\N	{"goalId":"goal-18ee4b85-2e71-4160-8e2d-ecb5d735839f","round":9,"tokens":10}
67	silent	20	active	f	1799077590542	3305184027674247749	host	["r66","silent"]	bJfGTACF-jFcVnoK	goal/round	\N	{"goalId":"goal-18ee4b85-2e71-4160-8e2d-ecb5d735839f","revision":1,"round":10}
68	silent	21	active	f	1799077590543	894459719556531310	host	["r67","silent"]	D5jJyen2p4A5esHM	goal/report	\N	{"goalId":"goal-18ee4b85-2e71-4160-8e2d-ecb5d735839f","round":10,"tokens":10}
69	silent	22	active	f	1799077590543	898381750204879418	host	["r68","silent"]	Ge3XTcStJpXiizQ4	goal/round	\N	{"goalId":"goal-18ee4b85-2e71-4160-8e2d-ecb5d735839f","revision":1,"round":11}
70	silent	23	active	f	1799077590543	2783261331720193122	host	["r69","silent"]	lpbPhayZxd60r-4f	goal/report	\N	{"goalId":"goal-18ee4b85-2e71-4160-8e2d-ecb5d735839f","round":11,"tokens":10}
71	silent	24	active	f	1799077590545	2825018190576853646	host	["r70","silent"]	GMPumyz924f84Oj2	goal/round	\N	{"goalId":"goal-18ee4b85-2e71-4160-8e2d-ecb5d735839f","revision":1,"round":12}
72	silent	25	active	f	1799077590546	4470581617469641009	host	["r71","silent"]	2zUnC0WW0rHrcu-a	goal/report	\N	{"goalId":"goal-18ee4b85-2e71-4160-8e2d-ecb5d735839f","round":12,"tokens":10}
73	claim  'é' \\	1	active	f	1799077590547	2741715046078093672	user	["r72","claim \\u0000 'é' \\\\"]	nt751q3CYSX40Eia	goal/change	{"budget":{"tokens":500,"idleRounds":3},"completion":"verified","note":"Go"}	{"kind":"goal/change","version":1,"operation":"create","goal":{"id":"goal-e751b23c-6498-4e3d-843d-cbd06982802c","revision":1,"objective":"Ship <é> 😀\\n\\tand \\"more\\"","phase":"active","maxGoalRounds":256},"roundsStarted":0,"createdAt":1799077590547,"updatedAt":1799077590547}
74	claim  'é' \\	2	active	f	1799077590547	4479117463411147018	host	["r73","claim \\u0000 'é' \\\\"]	rHi7LhPAEmerQ1sR	goal/round	\N	{"goalId":"goal-e751b23c-6498-4e3d-843d-cbd06982802c","revision":1,"round":1}
75	claim  'é' \\	3	active	f	1799077590548	3094953160058492082	host	["r74","claim \\u0000 'é' \\\\"]	eG2kF28WhO7hTK-1	goal/report	\N	{"goalId":"goal-e751b23c-6498-4e3d-843d-cbd06982802c","round":1,"tokens":120,"costMicros":3,"elapsedMs":40,"progressed":false}
76	claim  'é' \\	4	active	f	1799077590548	3215446939644455846	model	["r75","claim \\u0000 'é' \\\\"]	8Ovr-fH5AnirdpJx	goal/change	{"claim":{"evidence":"It builds"}}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-e751b23c-6498-4e3d-843d-cbd06982802c","revision":2,"objective":"Ship <é> 😀\\n\\tand \\"more\\"","phase":"active","maxGoalRounds":256},"roundsStarted":1,"createdAt":1799077590547,"updatedAt":1799077590548}
77	fork	1	active	t	1799077590547	4033432805451371071	user	\N	\N	goal/change	{"budget":{"tokens":500,"idleRounds":3},"completion":"verified","note":"Go"}	{"kind":"goal/change","version":1,"operation":"create","goal":{"id":"goal-e751b23c-6498-4e3d-843d-cbd06982802c","revision":1,"objective":"Ship <é> 😀\\n\\tand \\"more\\"","phase":"active","maxGoalRounds":256},"roundsStarted":0,"createdAt":1799077590547,"updatedAt":1799077590547}
78	fork	2	active	t	1799077590547	4033432805451371071	host	\N	\N	goal/round	\N	{"goalId":"goal-e751b23c-6498-4e3d-843d-cbd06982802c","revision":1,"round":1}
79	fork	3	active	t	1799077590548	4033432805451371071	host	\N	\N	goal/report	\N	{"goalId":"goal-e751b23c-6498-4e3d-843d-cbd06982802c","round":1,"tokens":120,"costMicros":3,"elapsedMs":40,"progressed":false}
80	fork	4	active	t	1799077590548	4033432805451371071	model	["r76","claim \\u0000 'é' \\\\"]	olSEuvZNRGT8J0CF	goal/change	{"claim":{"evidence":"It builds"},"forks":[{"parent":"claim \\u0000 'é' \\\\","time":1799077590549,"actor":"host","note":"Try again"}]}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-e751b23c-6498-4e3d-843d-cbd06982802c","revision":2,"objective":"Ship <é> 😀\\n\\tand \\"more\\"","phase":"active","maxGoalRounds":256},"roundsStarted":1,"createdAt":1799077590547,"updatedAt":1799077590548}
81	spent	1	active	f	1799077590550	3127240807654180655	host	["r77","spent"]	A211mGmX_T9BRKRy	goal/change	{"budget":{"tokens":100,"idleRounds":3}}	{"kind":"goal/change","version":1,"operation":"create","goal":{"id":"goal-111cdb7f-7363-4204-a88b-65433158958b","revision":1,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":0,"createdAt":1799077590550,"updatedAt":1799077590550}
82	spent	2	active	f	1799077590551	1321024499097455049	host	["r78","spent"]	zQRtOC2bEMHZSbJr	goal/round	\N	{"goalId":"goal-111cdb7f-7363-4204-a88b-65433158958b","revision":1,"round":1}
83	spent	3	active	f	1799077590551	4196175607109819466	host	["r79","spent"]	UiS9qqy7jo0R2KfJ	goal/report	\N	{"goalId":"goal-111cdb7f-7363-4204-a88b-65433158958b","round":1,"tokens":150}
84	spent	4	blocked	f	1799077590552	1186187506806747954	host	["r80","spent"]	ZWUOlSAnAZ3FfqoB	goal/change	\N	{"kind":"goal/change","version":1,"operation":"block","goal":{"id":"goal-111cdb7f-7363-4204-a88b-65433158958b","revision":2,"objective":"Ship it","phase":"blocked","maxGoalRounds":256,"blockedReason":{"code":"no-key","message":"No key"}},"roundsStarted":1,"createdAt":1799077590550,"updatedAt":1799077590552}
85	cleared	1	active	f	1799077590553	883036203735638866	user	["r81","cleared"]	NaYqOZaHPeXjYkbS	goal/change	\N	{"kind":"goal/change","version":1,"operation":"create","goal":{"id":"goal-ccf6485d-ad32-40f2-a90c-7aa9f4a95534","revision":1,"objective":"Tidy up","phase":"active","maxGoalRounds":2},"roundsStarted":0,"createdAt":1799077590553,"updatedAt":1799077590553}
86	cleared	2	complete	f	1799077590553	2231494146910323118	host	["r82","cleared"]	VpBDw4FqYbshXmtF	goal/change	\N	{"kind":"goal/change","version":1,"operation":"complete","goal":{"id":"goal-ccf6485d-ad32-40f2-a90c-7aa9f4a95534","revision":2,"objective":"Tidy up","phase":"complete","maxGoalRounds":2},"roundsStarted":0,"createdAt":1799077590553,"updatedAt":1799077590553}
87	cleared	3	none	f	1799077590554	1382118742653628829	host	["r83","cleared"]	OVZ-wyUKpkYoT8Xm	goal/change	\N	{"kind":"goal/change","version":1,"operation":"clear","cleared":{"id":"goal-ccf6485d-ad32-40f2-a90c-7aa9f4a95534","revision":3},"clearedAt":1799077590554}
88	replaced	1	active	f	1799077590554	2321255859413653729	host	["r84","replaced"]	8jaJGvqQ9r3m-3TV	goal/change	\N	{"kind":"goal/change","version":1,"operation":"create","goal":{"id":"goal-85df4d0e-faa0-4a0e-b79f-116e125f0909","revision":1,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":0,"createdAt":1799077590554,"updatedAt":1799077590554}
89	replaced	2	paused	f	1799077590555	3101913312832313870	user	["r85","replaced"]	fWjVxxN3XuJle5Ri	goal/change	\N	{"kind":"goal/change","version":1,"operation":"pause","goal":{"id":"goal-85df4d0e-faa0-4a0e-b79f-116e125f0909","revision":2,"objective":"Ship it","phase":"paused","maxGoalRounds":256},"roundsStarted":0,"createdAt":1799077590554,"updatedAt":1799077590555}
90	replaced	3	complete	f	1799077590555	281293042002025971	model	["r86","replaced"]	td68ZxuoTegGpc0x	goal/change	{"note":"Done"}	{"kind":"goal/change","version":1,"operation":"complete","goal":{"id":"goal-85df4d0e-faa0-4a0e-b79f-116e125f0909","revision":3,"objective":"Ship it","phase":"complete","maxGoalRounds":256},"roundsStarted":0,"createdAt":1799077590554,"updatedAt":1799077590555}
91	replaced	4	active	f	1799077590556	904446506409916345	model	["r87","replaced"]	jheIUx1rEjOKBpJK	goal/change	\N	{"kind":"goal/change","version":1,"operation":"create","goal":{"id":"goal-b1c2d744-c7c4-48fa-9172-45a539513cd0","revision":1,"objective":"Start again","phase":"active","maxGoalRounds":256},"roundsStarted":0,"createdAt":1799077590556,"updatedAt":1799077590556}
\.

COPY public.goal_format (version) FROM stdin;
1
\.

COPY public.goal_heads (session, "position", phase) FROM stdin;
\.

ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_pkey PRIMARY KEY ("position");

ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_session_seq_key UNIQUE (session, seq);

ALTER TABLE ONLY public.goal_heads
    ADD CONSTRAINT goal_heads_pkey PRIMARY KEY (session);

CREATE INDEX events_by_request ON public.events USING btree (request) WHERE (request IS NOT NULL);

CREATE INDEX goal_heads_phase_position_idx ON public.goal_heads USING btree (phase, "position");

CREATE INDEX goal_heads_phase_session_idx ON public.goal_heads USING btree (phase, session);

CREATE INDEX goal_heads_position_idx ON public.goal_heads USING btree ("position");

CREATE TRIGGER events_append BEFORE INSERT ON public.events FOR EACH ROW EXECUTE FUNCTION public.goal_check_append();

CREATE TRIGGER events_no_change BEFORE DELETE OR UPDATE OR TRUNCATE ON public.events FOR EACH STATEMENT EXECUTE FUNCTION public.goal_refuse_change();

