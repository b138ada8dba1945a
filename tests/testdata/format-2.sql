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

CREATE FUNCTION public.goal_apply(identity text, id bigint, change jsonb) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
  ignored text := set_config('plan_cache_mode', 'force_generic_plan', true);
  item record;
BEGIN
  IF goal_begin() <> identity THEN
    RETURN false;
  END IF;

  -- The rows go in before the premises are checked. So of two tries at one change, the second waits for the first.
  IF change ? 'rows' THEN
    INSERT INTO events (commit_id, session, seq, phase, copied, time, actor, type, data, meta, request, request_hash)
    SELECT id, r.* FROM jsonb_to_recordset(change -> 'rows') AS r (session text, seq bigint, phase text, copied boolean,
      "time" bigint, actor text, type text, data text, meta text, request text, hash text);
  END IF;

  IF change ? 'tips' THEN
    PERFORM FROM jsonb_to_recordset(change -> 'tips') AS tip (session text, seq bigint, stamp bigint)
      LEFT JOIN LATERAL (SELECT seq, commit_id FROM events WHERE session = tip.session AND commit_id <> id ORDER BY seq DESC LIMIT 1) latest ON true
      WHERE (tip.seq, tip.stamp) <> (coalesce(latest.seq, 0), coalesce(latest.commit_id, 0));
    IF FOUND THEN
      RAISE serialization_failure USING MESSAGE = 'a session has changed';
    END IF;
  END IF;

  IF change ? 'newRequests' THEN
    PERFORM FROM jsonb_array_elements_text(change -> 'newRequests') AS key,
      LATERAL (SELECT FROM events WHERE request = key AND commit_id <> id LIMIT 1) used;
    IF FOUND THEN
      RAISE serialization_failure USING MESSAGE = 'a request is a repeat';
    END IF;
  END IF;

  IF change ? 'erasures' THEN
    FOR item IN SELECT * FROM jsonb_to_recordset(change -> 'erasures') AS erasure (session text, seq bigint) LOOP
      DELETE FROM events WHERE session = item.session AND seq < item.seq;
    END LOOP;
  END IF;

  IF change ? 'drivers' THEN
    FOR item IN SELECT * FROM jsonb_to_recordset(change -> 'drivers') AS driver (session text, life bigint, data text) LOOP
      IF item.life = 0 THEN
        DELETE FROM goal_drivers WHERE session = item.session;
      ELSE
        INSERT INTO goal_drivers VALUES (item.session, clock_timestamp() + item.life * interval '1 microsecond', item.data)
          ON CONFLICT (session) DO UPDATE SET expires = excluded.expires, data = excluded.data;
      END IF;
    END LOOP;
  END IF;

  -- This lock holds up no writer. Taking it writes to the WAL, so the commit waits until synchronous standbys have all before it.
  IF change ? 'confirm' THEN
    PERFORM FROM goal_heads WHERE session = ANY (ARRAY(SELECT jsonb_array_elements_text(change -> 'confirm'))) FOR KEY SHARE;
  END IF;
  RETURN true;
END $$;

CREATE FUNCTION public.goal_begin() RETURNS text
    LANGUAGE plpgsql
    AS $$
DECLARE
  ignored text; -- An assignment costs much less than PERFORM.
  format integer;
BEGIN
  ignored := set_config('lock_timeout', '250ms', true);
  IF current_setting('synchronous_commit') = 'off' THEN
    ignored := set_config('synchronous_commit', 'on', true);
  END IF;
  -- A plan that was made while a table or a session was small would go on reading all of it.
  ignored := set_config('enable_seqscan', 'off', true);
  ignored := set_config('enable_bitmapscan', 'off', true);
  ignored := set_config('jit', 'off', true);
  SELECT version INTO format FROM goal_format;
  RETURN concat_ws(' ', format, 'events'::regclass::oid, date_part('epoch', pg_postmaster_start_time())::bigint,
    current_setting('transaction_read_only'));
END $$;

CREATE FUNCTION public.goal_check_append() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
  following record;
BEGIN
  SELECT type, xact INTO following FROM events WHERE session = NEW.session AND seq > NEW.seq ORDER BY seq LIMIT 1;
  IF NOT FOUND THEN
    INSERT INTO goal_heads VALUES (NEW.session, NEW.position, NEW.phase)
      ON CONFLICT (session) DO UPDATE SET position = excluded.position, phase = excluded.phase;
  ELSIF following.type = 'goal/delete' AND following.xact IS DISTINCT FROM NEW.xact THEN
    RAISE unique_violation USING MESSAGE = 'events is append-only: that seq was used before the session was deleted';
  END IF;
  IF NEW.seq = 1 OR NEW.seq > 1 AND NEW.type = 'goal/delete' THEN
    RETURN NULL;
  END IF;
  PERFORM FROM events WHERE session = NEW.session AND seq = NEW.seq - 1;
  IF NOT FOUND THEN
    RAISE 'events is append-only: give the next seq';
  END IF;
  RETURN NULL;
END $$;

CREATE FUNCTION public.goal_check_erase() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
  PERFORM FROM (SELECT session, max(seq) AS seq FROM erased GROUP BY session) latest
    WHERE NOT EXISTS (SELECT FROM events WHERE session = latest.session AND seq > latest.seq AND type = 'goal/delete');
  IF FOUND THEN
    RAISE 'events is append-only: only the rows before a goal/delete can be removed';
  END IF;
  RETURN NULL;
END $$;

CREATE FUNCTION public.goal_rebuild_heads() RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
  LOCK events IN SHARE MODE;
  DELETE FROM goal_heads;
  INSERT INTO goal_heads SELECT DISTINCT ON (session) session, position, phase FROM events ORDER BY session DESC, seq DESC;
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
    data text NOT NULL,
    xact xid8 DEFAULT pg_current_xact_id()
);

ALTER TABLE public.events ALTER COLUMN "position" ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.events_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE public.goal_drivers (
    session text NOT NULL COLLATE pg_catalog."C",
    expires timestamp with time zone NOT NULL,
    data text NOT NULL
);

CREATE TABLE public.goal_format (
    version integer NOT NULL
);

ALTER TABLE ONLY public.goal_format REPLICA IDENTITY FULL;

CREATE TABLE public.goal_heads (
    session text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    phase text NOT NULL
);

COPY public.events ("position", session, seq, phase, copied, "time", commit_id, actor, request, request_hash, type, meta, data, xact) FROM stdin;
1	night <é> 😀	1	none	f	1799087652627	3481401130788541767	host	["r0","night <é> 😀"]	vrmyStYAUps183Ee	goal/charge	\N	{"tokens":9,"source":"before any goal"}	725
2	night <é> 😀	2	active	f	1799087652630	3481401130788541768	user	["r1","night <é> 😀"]	CB-Nj1nILsPDANPj	goal/change	{"budget":{"tokens":500000,"costMicros":9000000,"elapsedMs":3600000,"idleRounds":4},"completion":"verified","note":"From the plan"}	{"kind":"goal/change","version":1,"operation":"create","goal":{"id":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","revision":1,"objective":"Move billing to the new API","phase":"active","maxGoalRounds":256},"roundsStarted":0,"createdAt":1799087652630,"updatedAt":1799087652630}	726
3	night <é> 😀	3	active	f	1799087652632	3481401130788541769	host	["r2","night <é> 😀"]	h96j6AX9IBepG8PH	goal/round	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","revision":1,"round":1,"willEnd":true}	727
4	night <é> 😀	4	active	f	1799087652633	3481401130788541770	host	["r3","night <é> 😀"]	TPPjGOq9paJeS-8A	goal/report	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","round":1,"tokens":100}	728
5	night <é> 😀	5	active	f	1799087652634	3481401130788541771	host	["r4","night <é> 😀"]	CL2PrQDCfpFM2WF0	goal/report	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","round":1,"attempt":2,"tokens":40,"costMicros":7}	729
6	night <é> 😀	6	active	f	1799087652634	3481401130788541772	host	["r5","night <é> 😀"]	nM8i9AlW-Co_rgLF	goal/charge	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","round":1,"tokens":450,"costMicros":30,"inputTokens":400,"cachedInputTokens":600,"outputTokens":50,"source":"reader"}	730
7	night <é> 😀	7	active	f	1799087652635	3481401130788541774	model	["r6","night <é> 😀"]	FqI4Uxoiys1nBBpt	goal/note	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","round":1,"text":"Ported the invoices."}	731
8	night <é> 😀	8	active	f	1799087652637	3481401130788541775	host	["r7","night <é> 😀"]	aDjstPF75WZO4VZp	goal/end	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","round":1,"attempt":2,"tokens":60,"elapsedMs":1200,"progressed":true,"outcome":"done","summary":"Invoices are done.","total":{"tokens":610,"costMicros":37,"elapsedMs":1200},"marks":["yIz_HDn_RO5C","cOtLQfYVDVxz"],"wait":{"ms":60000,"until":1799087712637,"reason":"CI","inARow":1}}	732
9	night <é> 😀	9	active	f	1799087652637	3481401130788541776	user	["r8","night <é> 😀"]	j6QDYIZlqTIt95kd	goal/change	{"feedback":"CI is green."}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","revision":2,"objective":"Move billing to the new API","phase":"active","maxGoalRounds":256},"roundsStarted":1,"createdAt":1799087652630,"updatedAt":1799087652637}	733
10	night <é> 😀	10	active	f	1799087652638	3481401130788541777	host	["r9","night <é> 😀"]	AGnMp-PLUxxVfQSI	goal/round	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","revision":2,"round":2,"willEnd":true}	734
11	night <é> 😀	11	blocked	f	1799087652639	3481401130788541779	model	["r10","night <é> 😀"]	u1vBc6vJBR-p_xy7	goal/change	\N	{"kind":"goal/change","version":1,"operation":"block","goal":{"id":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","revision":3,"objective":"Move billing to the new API","phase":"blocked","maxGoalRounds":256,"blockedReason":{"code":"needs-input","message":"Which database?"}},"roundsStarted":2,"createdAt":1799087652630,"updatedAt":1799087652639}	735
12	night <é> 😀	12	blocked	f	1799087652640	3481401130788541780	host	["r11","night <é> 😀"]	9TgtaugFzYXdSwrL	goal/end	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","round":2,"tokens":5,"elapsedMs":10,"outcome":"done","total":{"tokens":5,"elapsedMs":10}}	736
13	night <é> 😀	13	blocked	f	1799087652641	3481401130788541781	user	\N	\N	goal/change	{"feedback":"Use staging."}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","revision":4,"objective":"Move billing to the new API","phase":"blocked","maxGoalRounds":256,"blockedReason":{"code":"needs-input","message":"Which database?"}},"roundsStarted":2,"createdAt":1799087652630,"updatedAt":1799087652641}	737
14	night <é> 😀	14	active	f	1799087652641	3481401130788541781	user	["r12","night <é> 😀"]	6ttagcX08XUZQSOj	goal/change	\N	{"kind":"goal/change","version":1,"operation":"resume","goal":{"id":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","revision":5,"objective":"Move billing to the new API","phase":"active","maxGoalRounds":256},"roundsStarted":2,"createdAt":1799087652630,"updatedAt":1799087652641}	737
15	night <é> 😀	15	active	f	1799087652642	3481401130788541782	host	["r13","night <é> 😀"]	eYv_2bX-o1-hbw1I	goal/round	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","revision":5,"round":3,"willEnd":true}	738
16	night <é> 😀	16	active	f	1799087652642	3481401130788541784	model	["r14","night <é> 😀"]	grON92aiZJuxDLGe	goal/change	{"claim":{"evidence":"41 tests pass"}}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","revision":6,"objective":"Move billing to the new API","phase":"active","maxGoalRounds":256},"roundsStarted":3,"createdAt":1799087652630,"updatedAt":1799087652642}	739
17	night <é> 😀	17	active	f	1799087652643	3481401130788541785	host	["r15","night <é> 😀"]	yTgpC3fsV40KXE89	goal/end	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","round":3,"tokens":5,"elapsedMs":10,"outcome":"done","total":{"tokens":5,"elapsedMs":10}}	740
18	night <é> 😀	18	active	f	1799087652644	3481401130788541787	host	["r16","night <é> 😀"]	G8DyFr89vM_wwviV	goal/change	{"feedback":"TestRefunds fails.","rejection":"ZORMPWsSAYAQ"}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","revision":7,"objective":"Move billing to the new API","phase":"active","maxGoalRounds":256},"roundsStarted":3,"createdAt":1799087652630,"updatedAt":1799087652644}	741
19	night <é> 😀	19	active	f	1799087652644	3481401130788541788	host	["r17","night <é> 😀"]	jYK2PcsB1PsazAfQ	goal/round	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","revision":7,"round":4,"willEnd":true}	742
20	night <é> 😀	20	active	f	1799087652645	3481401130788541789	host	\N	\N	goal/end	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","round":4,"outcome":"lost","total":{}}	743
21	night <é> 😀	21	active	f	1799087652645	3481401130788541789	host	["r18","night <é> 😀"]	V0naTN9xb9bHiFKM	goal/round	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","revision":7,"round":5,"willEnd":true}	743
22	night <é> 😀	22	active	f	1799087652645	3481401130788541790	host	["r19","night <é> 😀"]	Nu2TmHISG5DolALE	goal/end	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","round":5,"tokens":1,"outcome":"failed","reason":"Bad key.","total":{"tokens":1}}	744
23	fork	1	active	t	1799087652627	3481401130788541791	host	\N	\N	goal/charge	\N	{"tokens":9,"source":"before any goal"}	745
24	fork	2	active	t	1799087652630	3481401130788541791	user	\N	\N	goal/change	{"budget":{"tokens":500000,"costMicros":9000000,"elapsedMs":3600000,"idleRounds":4},"completion":"verified","note":"From the plan"}	{"kind":"goal/change","version":1,"operation":"create","goal":{"id":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","revision":1,"objective":"Move billing to the new API","phase":"active","maxGoalRounds":256},"roundsStarted":0,"createdAt":1799087652630,"updatedAt":1799087652630}	745
25	fork	3	active	t	1799087652632	3481401130788541791	host	\N	\N	goal/round	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","revision":1,"round":1,"willEnd":true}	745
26	fork	4	active	t	1799087652633	3481401130788541791	host	\N	\N	goal/report	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","round":1,"tokens":100}	745
27	fork	5	active	t	1799087652634	3481401130788541791	host	\N	\N	goal/report	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","round":1,"attempt":2,"tokens":40,"costMicros":7}	745
28	fork	6	active	t	1799087652634	3481401130788541791	host	\N	\N	goal/charge	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","round":1,"tokens":450,"costMicros":30,"inputTokens":400,"cachedInputTokens":600,"outputTokens":50,"source":"reader"}	745
29	fork	7	active	t	1799087652635	3481401130788541791	model	\N	\N	goal/note	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","round":1,"text":"Ported the invoices."}	745
30	fork	8	active	t	1799087652637	3481401130788541791	host	\N	\N	goal/end	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","round":1,"attempt":2,"tokens":60,"elapsedMs":1200,"progressed":true,"outcome":"done","summary":"Invoices are done.","total":{"tokens":610,"costMicros":37,"elapsedMs":1200},"marks":["yIz_HDn_RO5C","cOtLQfYVDVxz"],"wait":{"ms":60000,"until":1799087712637,"reason":"CI","inARow":1}}	745
31	fork	9	active	t	1799087652637	3481401130788541791	user	\N	\N	goal/change	{"feedback":"CI is green."}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","revision":2,"objective":"Move billing to the new API","phase":"active","maxGoalRounds":256},"roundsStarted":1,"createdAt":1799087652630,"updatedAt":1799087652637}	745
32	fork	10	active	t	1799087652638	3481401130788541791	host	\N	\N	goal/round	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","revision":2,"round":2,"willEnd":true}	745
33	fork	11	active	t	1799087652639	3481401130788541791	model	\N	\N	goal/change	\N	{"kind":"goal/change","version":1,"operation":"block","goal":{"id":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","revision":3,"objective":"Move billing to the new API","phase":"blocked","maxGoalRounds":256,"blockedReason":{"code":"needs-input","message":"Which database?"}},"roundsStarted":2,"createdAt":1799087652630,"updatedAt":1799087652639}	745
34	fork	12	active	t	1799087652640	3481401130788541791	host	\N	\N	goal/end	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","round":2,"tokens":5,"elapsedMs":10,"outcome":"done","total":{"tokens":5,"elapsedMs":10}}	745
35	fork	13	active	t	1799087652641	3481401130788541791	user	\N	\N	goal/change	{"feedback":"Use staging."}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","revision":4,"objective":"Move billing to the new API","phase":"blocked","maxGoalRounds":256,"blockedReason":{"code":"needs-input","message":"Which database?"}},"roundsStarted":2,"createdAt":1799087652630,"updatedAt":1799087652641}	745
36	fork	14	active	t	1799087652641	3481401130788541791	user	\N	\N	goal/change	\N	{"kind":"goal/change","version":1,"operation":"resume","goal":{"id":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","revision":5,"objective":"Move billing to the new API","phase":"active","maxGoalRounds":256},"roundsStarted":2,"createdAt":1799087652630,"updatedAt":1799087652641}	745
37	fork	15	active	t	1799087652642	3481401130788541791	host	\N	\N	goal/round	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","revision":5,"round":3,"willEnd":true}	745
38	fork	16	active	t	1799087652642	3481401130788541791	model	\N	\N	goal/change	{"claim":{"evidence":"41 tests pass"}}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","revision":6,"objective":"Move billing to the new API","phase":"active","maxGoalRounds":256},"roundsStarted":3,"createdAt":1799087652630,"updatedAt":1799087652642}	745
39	fork	17	active	t	1799087652643	3481401130788541791	host	\N	\N	goal/end	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","round":3,"tokens":5,"elapsedMs":10,"outcome":"done","total":{"tokens":5,"elapsedMs":10}}	745
40	fork	18	active	t	1799087652644	3481401130788541791	host	\N	\N	goal/change	{"feedback":"TestRefunds fails.","rejection":"ZORMPWsSAYAQ"}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","revision":7,"objective":"Move billing to the new API","phase":"active","maxGoalRounds":256},"roundsStarted":3,"createdAt":1799087652630,"updatedAt":1799087652644}	745
41	fork	19	active	t	1799087652644	3481401130788541791	host	\N	\N	goal/round	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","revision":7,"round":4,"willEnd":true}	745
42	fork	20	active	t	1799087652645	3481401130788541791	host	\N	\N	goal/end	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","round":4,"outcome":"lost","total":{}}	745
43	fork	21	active	t	1799087652645	3481401130788541791	host	\N	\N	goal/round	\N	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","revision":7,"round":5,"willEnd":true}	745
44	fork	22	active	t	1799087652645	3481401130788541791	host	["r20","night <é> 😀"]	wvrC1AC82_2dmujM	goal/end	{"forks":[{"parent":"night <é> 😀","time":1799087652647,"actor":"user","note":"Try another way"}]}	{"goalId":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","round":5,"tokens":1,"outcome":"failed","reason":"Bad key.","total":{"tokens":1}}	745
45	night <é> 😀	23	paused	f	1799087652648	3481401130788541793	host	["r21","night <é> 😀"]	JNynTIeUzJrizKm5	goal/change	{"note":"Review first"}	{"kind":"goal/change","version":1,"operation":"pause","goal":{"id":"goal-33eb2126-f08c-4a3e-b727-8bef3422fa21","revision":8,"objective":"Move billing to the new API","phase":"paused","maxGoalRounds":256},"roundsStarted":5,"createdAt":1799087652630,"updatedAt":1799087652648}	746
46	unmetered	1	active	f	1799087652649	3481401130788541794	host	["r22","unmetered"]	rQLzKERvjYl5x0hp	goal/change	{"budget":{"tokens":100,"idleRounds":3}}	{"kind":"goal/change","version":1,"operation":"create","goal":{"id":"goal-c9051f53-b5c2-46ad-8b93-c9e9ffda2226","revision":1,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":0,"createdAt":1799087652649,"updatedAt":1799087652649}	747
47	unmetered	2	active	f	1799087652650	3481401130788541795	host	["r23","unmetered"]	q05iT4WEh-xHj-xm	goal/round	\N	{"goalId":"goal-c9051f53-b5c2-46ad-8b93-c9e9ffda2226","revision":1,"round":1,"willEnd":true}	748
48	unmetered	3	active	f	1799087652650	3481401130788541796	host	["r24","unmetered"]	AZmYKThWBBEzrsQZ	goal/end	\N	{"goalId":"goal-c9051f53-b5c2-46ad-8b93-c9e9ffda2226","round":1,"progressed":true,"outcome":"done","total":{},"halt":{"code":"unmetered","message":"Round 1 gave no figure for tokens, so that budget cannot be kept. The turn must return or charge one, even if it is 0. Or remove the budget."}}	749
49	waiting	1	active	f	1799087652651	3481401130788541797	host	["r25","waiting"]	EHw2hkYHqEbIvgye	goal/change	\N	{"kind":"goal/change","version":1,"operation":"create","goal":{"id":"goal-175989e2-3dda-4006-be35-ec37802f13b7","revision":1,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":0,"createdAt":1799087652651,"updatedAt":1799087652651}	750
50	waiting	2	active	f	1799087652651	3481401130788541798	host	["r26","waiting"]	h4c6BWbE62VZWT3t	goal/round	\N	{"goalId":"goal-175989e2-3dda-4006-be35-ec37802f13b7","revision":1,"round":1,"willEnd":true}	751
51	waiting	3	active	f	1799087652652	3481401130788541800	model	["r27","waiting"]	quM-zJiveP6NlMoy	goal/note	\N	{"goalId":"goal-175989e2-3dda-4006-be35-ec37802f13b7","round":1,"text":"A deploy","waitMs":30000}	752
52	waiting	4	active	f	1799087652653	3481401130788541801	host	["r28","waiting"]	KO6PtFml_P3UcH1b	goal/end	\N	{"goalId":"goal-175989e2-3dda-4006-be35-ec37802f13b7","round":1,"outcome":"done","total":{},"wait":{"ms":30000,"until":1799087682653,"reason":"A deploy","inARow":1}}	753
53	reopened	1	active	f	1799087652654	3481401130788541802	host	["r29","reopened"]	doeOEhCI8P3vitaB	goal/change	\N	{"kind":"goal/change","version":1,"operation":"create","goal":{"id":"goal-999bf9ea-12ec-4350-8784-56e93623f9f1","revision":1,"objective":"Ship it","phase":"active","maxGoalRounds":9},"roundsStarted":0,"createdAt":1799087652654,"updatedAt":1799087652654}	754
54	reopened	2	active	f	1799087652654	3481401130788541803	host	["r30","reopened"]	iWkbhsUM_3F20lFQ	goal/round	\N	{"goalId":"goal-999bf9ea-12ec-4350-8784-56e93623f9f1","revision":1,"round":1,"willEnd":true}	755
55	reopened	3	complete	f	1799087652655	3481401130788541805	host	["r31","reopened"]	A783NiEuSDva6OQY	goal/change	\N	{"kind":"goal/change","version":1,"operation":"complete","goal":{"id":"goal-999bf9ea-12ec-4350-8784-56e93623f9f1","revision":2,"objective":"Ship it","phase":"complete","maxGoalRounds":9},"roundsStarted":1,"createdAt":1799087652654,"updatedAt":1799087652655}	756
56	reopened	4	active	f	1799087652656	3481401130788541806	host	\N	\N	goal/change	{"budget":{"idleRounds":3},"completion":"self"}	{"kind":"goal/change","version":1,"operation":"create","goal":{"id":"goal-55d6090a-b12b-4b41-8880-51ae1d46c024","revision":1,"objective":"Ship it","phase":"active","maxGoalRounds":8},"roundsStarted":0,"createdAt":1799087652656,"updatedAt":1799087652656}	757
57	reopened	5	active	f	1799087652656	3481401130788541806	host	["r32","reopened"]	eqnAKzY2CK4ovW65	goal/change	{"feedback":"This goal was marked complete, and its owner has reopened it because it is not. Find what is missing before you complete it again."}	{"kind":"goal/change","version":1,"operation":"edit","goal":{"id":"goal-55d6090a-b12b-4b41-8880-51ae1d46c024","revision":2,"objective":"Ship it","phase":"active","maxGoalRounds":8},"roundsStarted":0,"createdAt":1799087652656,"updatedAt":1799087652656}	757
58	cleared	1	active	f	1799087652656	3481401130788541807	host	["r33","cleared"]	FiCfTty4Jftb73dD	goal/change	{"drive":false}	{"kind":"goal/change","version":1,"operation":"create","goal":{"id":"goal-c954d3d5-3d05-4d95-a46b-e9cad0c2831c","revision":1,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":0,"createdAt":1799087652656,"updatedAt":1799087652656}	758
59	cleared	2	none	f	1799087652657	3481401130788541809	host	["r34","cleared"]	KRtCk3cuQyilbI2o	goal/change	\N	{"kind":"goal/change","version":1,"operation":"clear","cleared":{"id":"goal-c954d3d5-3d05-4d95-a46b-e9cad0c2831c","revision":2},"clearedAt":1799087652657}	759
61	deleted	2	none	f	1799087652667	2875371139037210569	host	["r35","deleted"]	V24rZSu1f4092Jax	goal/delete	\N	{"deletedAt":1799087652667}	761
62	deleted	3	active	f	1799087652670	3481401130788541814	host	["r36","deleted"]	LbpWeU2hU59T5NA-	goal/change	\N	{"kind":"goal/change","version":1,"operation":"create","goal":{"id":"goal-9fe90b08-a173-4fd7-9fac-bed60f8e21cb","revision":1,"objective":"After the delete","phase":"active","maxGoalRounds":256},"roundsStarted":0,"createdAt":1799087652670,"updatedAt":1799087652670}	762
63	repaired	1	active	f	1799087652671	3481401130788541815	host	["r37","repaired"]	y3l1-aBXR2YY6bnW	goal/change	\N	{"kind":"goal/change","version":1,"operation":"create","goal":{"id":"goal-16d67e02-6630-421b-b203-40537d89b2b3","revision":1,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":0,"createdAt":1799087652671,"updatedAt":1799087652671}	763
64	repaired	2		f	1799000000000	0	host	\N	\N	goal/round	\N	{}	764
65	repaired	3	paused	f	1799087652700	1894436339124220780	user	\N	\N	goal/repair	\N	{"setAsideFrom":2,"revision":3,"repairedAt":1799087652700,"reason":"goal \\"\\" at revision 0 is stale; the current goal is \\"goal-16d67e02-6630-421b-b203-40537d89b2b3\\" at revision 1"}	765
66	agent	1	active	f	1799087652713	779761351094425616	user	\N	\N	goal/change	\N	{"kind":"goal/change","version":1,"operation":"create","goal":{"id":"goal-7121f13b-1558-42b8-8cb4-7683d77420b7","revision":1,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":0,"createdAt":1799087652713,"updatedAt":1799087652713}	766
67	agent	2	active	f	1799087652718	779761351094425620	host	["01a2e1fa-ff6d-7755-91aa-61bf0ad1bd77","agent"]	_aZldgu9BPwdP1VX	goal/round	\N	{"goalId":"goal-7121f13b-1558-42b8-8cb4-7683d77420b7","revision":1,"round":1,"willEnd":true}	767
68	agent	3	active	f	1799087652977	779761351094425623	host	\N	\N	goal/conversation	\N	{"goalId":"goal-7121f13b-1558-42b8-8cb4-7683d77420b7","session":"agent","agent":"codex","id":"c29c79b6-3c35-4c4c-b699-bf1daba8a10f","folder":"/srv/billing"}	768
69	agent	4	active	f	1799087652982	779761351094425626	host	\N	\N	goal/estimate	\N	{"goalId":"goal-7121f13b-1558-42b8-8cb4-7683d77420b7","round":1,"tokens":1500,"source":"codex"}	769
70	agent	5	active	f	1799087652984	779761351094425627	host	["JKQMCSXE6XCEQSP2N7W3C5EQ3Q","agent"]	FFuRmG52O60W7nhF	goal/charge	\N	{"goalId":"goal-7121f13b-1558-42b8-8cb4-7683d77420b7","round":1,"tokens":1000,"inputTokens":900,"cachedInputTokens":500,"outputTokens":100,"source":"codex"}	770
71	agent	6	active	f	1799087652985	779761351094425628	host	\N	\N	goal/end	\N	{"goalId":"goal-7121f13b-1558-42b8-8cb4-7683d77420b7","round":1,"elapsedMs":266,"progressed":true,"outcome":"done","total":{"tokens":1000,"elapsedMs":266},"marks":["A5y68m9ERZDc"]}	771
72	agent	7	active	f	1799087652985	779761351094425628	host	["01a2e1fb-0079-709f-b628-653afd606092","agent"]	pwzSjLxuRi0mszMD	goal/round	\N	{"goalId":"goal-7121f13b-1558-42b8-8cb4-7683d77420b7","revision":1,"round":2,"willEnd":true}	771
73	agent	8	active	f	1799087652989	779761351094425632	host	\N	\N	goal/estimate	\N	{"goalId":"goal-7121f13b-1558-42b8-8cb4-7683d77420b7","round":2,"tokens":3000,"source":"codex"}	772
74	agent	9	active	f	1799087655221	1001332145679789690	user	\N	\N	goal/change	\N	{"kind":"goal/change","version":1,"operation":"resume","goal":{"id":"goal-7121f13b-1558-42b8-8cb4-7683d77420b7","revision":2,"objective":"Ship it","phase":"active","maxGoalRounds":256},"roundsStarted":2,"createdAt":1799087652713,"updatedAt":1799087655221}	773
75	agent	10	active	f	1799087655227	1001332145679789694	host	\N	\N	goal/end	\N	{"goalId":"goal-7121f13b-1558-42b8-8cb4-7683d77420b7","round":2,"outcome":"lost","total":{"tokens":3000}}	774
76	agent	11	active	f	1799087655227	1001332145679789694	host	["01a2e1fb-093a-7bd0-9692-3a68a2adb9c4","agent"]	YpnIy7IPVnLQB-CF	goal/round	\N	{"goalId":"goal-7121f13b-1558-42b8-8cb4-7683d77420b7","revision":2,"round":3,"willEnd":true}	774
77	agent	12	active	f	1799087655509	1001332145679789699	host	\N	\N	goal/estimate	\N	{"goalId":"goal-7121f13b-1558-42b8-8cb4-7683d77420b7","round":3,"tokens":1800,"source":"codex"}	775
\.

COPY public.goal_drivers (session, expires, data) FROM stdin;
\.

COPY public.goal_format (version) FROM stdin;
2
\.

COPY public.goal_heads (session, "position", phase) FROM stdin;
fork	44	active
night <é> 😀	45	paused
unmetered	48	active
waiting	52	active
reopened	57	active
cleared	59	none
deleted	62	active
repaired	65	paused
agent	77	active
\.

SELECT pg_catalog.setval('public.events_position_seq', 83, true);

ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_pkey PRIMARY KEY ("position");

ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_session_seq_key UNIQUE (session, seq);

ALTER TABLE ONLY public.goal_drivers
    ADD CONSTRAINT goal_drivers_pkey PRIMARY KEY (session);

ALTER TABLE ONLY public.goal_heads
    ADD CONSTRAINT goal_heads_pkey PRIMARY KEY (session);

CREATE INDEX events_by_request ON public.events USING btree (request) WHERE (request IS NOT NULL);

CREATE INDEX events_by_xact ON public.events USING btree (xact) WHERE (xact IS NOT NULL);

CREATE INDEX goal_heads_phase_position_idx ON public.goal_heads USING btree (phase, "position");

CREATE INDEX goal_heads_phase_session_idx ON public.goal_heads USING btree (phase, session);

CREATE INDEX goal_heads_position_idx ON public.goal_heads USING btree ("position");

CREATE TRIGGER events_append AFTER INSERT ON public.events FOR EACH ROW EXECUTE FUNCTION public.goal_check_append();

CREATE TRIGGER events_erase AFTER DELETE ON public.events REFERENCING OLD TABLE AS erased FOR EACH STATEMENT EXECUTE FUNCTION public.goal_check_erase();

CREATE TRIGGER events_no_change BEFORE UPDATE OR TRUNCATE ON public.events FOR EACH STATEMENT EXECUTE FUNCTION public.goal_refuse_change();
