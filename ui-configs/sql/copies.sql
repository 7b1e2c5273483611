-- Copies and fills by direction and agents, with the bandwidth while they ran.
with copy as (
  select
    name,
    dur,
    extract_arg(arg_set_id, 'debug.src_agent') as src_agent,
    extract_arg(arg_set_id, 'debug.dst_agent') as dst_agent,
    extract_arg(arg_set_id, 'debug.bytes') as bytes
  from slice
  where category = 'memory_copy' and dur >= 0
)
select
  name,
  src_agent,
  dst_agent,
  count(*) as copies,
  sum(bytes) as bytes,
  sum(dur) as total_ns,
  round(1.0 * sum(bytes) / sum(dur), 3) as gb_per_s
from copy
group by name, src_agent, dst_agent
order by total_ns desc
