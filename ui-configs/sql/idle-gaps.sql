-- Times when a GPU ran no kernel and no copy of a process, longest first.
with work as (
  select
    agent.name as agent,
    slice.name,
    slice.ts,
    max(slice.ts + slice.dur) over (
      partition by agent.id order by slice.ts, slice.id
      rows between unbounded preceding and 1 preceding
    ) as busy_until
  from slice
  join track on track.id = slice.track_id
  join track agent on agent.id = track.parent_id
  where slice.category in ('kernel_dispatch', 'memory_copy')
    and slice.dur >= 0
    and agent.name glob 'GPU *'
)
select busy_until as ts, ts - busy_until as dur, agent, 'Idle before ' || name as name
from work
where ts > busy_until
order by dur desc
