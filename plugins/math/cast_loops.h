/* Read once for each instruction set. */
static void ISA(cast_blocks)(const struct cast_job *job, char *to, const char *from,
                             int64_t blocks) {
  for (int64_t at = 0; at < blocks * CAST_BLOCK; at += CAST_BLOCK)
    cast_block(to + at * job->to_unit, job->to_dtype, from + at * job->from_unit, job->from_dtype);
}
