-- RCCL's kernels by operation and size. A kernel that serves several calls counts as 'fused'.
with kernel as (
  select
    dur,
    iif(
      extract_arg(arg_set_id, 'debug.fused') is null,
      extract_arg(arg_set_id, 'debug.collective'),
      'fused'
    ) as collective,
    extract_arg(arg_set_id, 'debug.bytes') as bytes,
    extract_arg(arg_set_id, 'debug.ranks') as ranks
  from slice
  where category = 'kernel_dispatch' and dur >= 0
)
select
  collective,
  bytes,
  ranks,
  count(*) as kernels,
  sum(dur) as total_ns,
  cast(avg(dur) as int) as mean_ns,
  round(1.0 * sum(bytes) / sum(dur), 3) as gb_per_s
from kernel
where collective is not null
group by collective, bytes, ranks
order by total_ns desc
