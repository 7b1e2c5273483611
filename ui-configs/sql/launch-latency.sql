-- From the start of each launching call to the start of its kernel, copy or graph replay.
select
  work.id,
  call.ts,
  work.ts - call.ts as dur,
  work.name,
  call.name as call,
  agent.name as agent,
  track.name as stream
from flow
join slice call on call.id = flow.slice_out
join slice work on work.id = flow.slice_in
join track on track.id = work.track_id
join track agent on agent.id = track.parent_id
where work.category in ('kernel_dispatch', 'memory_copy', 'graph_replay')
order by dur desc
