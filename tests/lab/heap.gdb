# Prints what xmalloc() has in use, its pages, and the bytes in the online pCPUs' timer heaps.
# Slot 0 of a timer heap holds its limit. A heap whose limit is 0 is static.

set $timers = 0
set $cpu = 0
while $cpu < nr_cpu_ids
  if cpu_online_map.bits[0] >> $cpu & 1
    set $heap = ((struct timers *)((char *)&per_cpu__timers + __per_cpu_offset[$cpu]))->heap
    set $limit = ((unsigned short *)$heap)[1]
    set $timers += $limit ? ($limit + 1) * sizeof(*$heap) : 0
  end
  set $cpu++
end
printf "heap %lu %lu %lu\n", xenpool->used_size, xenpool->num_regions, $timers
