-- Kernels by their total time on the GPUs.
select
  name,
  count(*) as launches,
  sum(dur) as total_ns,
  round(100.0 * sum(dur) / sum(sum(dur)) over (), 2) as percent,
  cast(avg(dur) as int) as mean_ns,
  min(dur) as min_ns,
  max(dur) as max_ns
from slice
where category = 'kernel_dispatch' and dur >= 0
group by name
order by total_ns desc
