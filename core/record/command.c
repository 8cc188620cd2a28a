/* Running commands on the host. */
#include "record/command.h"
#include "base/status.h"

static void fill(const stitch__command_params *params) {
  size_t count = params->fill.count;
  uint32_t value = params->fill.value;
  if (params->fill.element_bytes == 1 || !value) {
    memset(params->fill.to, (int)value, count * params->fill.element_bytes);
  } else if (params->fill.element_bytes == 2) {
    for (uint16_t *to = params->fill.to; count; count--)
      *to++ = (uint16_t)value;
  } else {
    for (uint32_t *to = params->fill.to; count; count--)
      *to++ = value;
  }
}

stitch_status stitch__command_run_tile(const stitch__command *command, size_t tile, size_t worker,
                                       stitch_error *error) {
  if (command->kind == STITCH__TASK)
    return command->as.task.run(command->args, tile, worker, error);
  if (command->kind == STITCH__COPY)
    memcpy(command->as.copy.to, command->as.copy.from, command->as.copy.bytes);
  else
    fill(&command->as);
  return STITCH_OK;
}

stitch_status stitch__commands_run(const stitch__command *commands, size_t count,
                                   stitch_error *error) {
  error->message[0] = '\0';
  for (const stitch__command *command = commands; count; count--, command++) {
    size_t tiles = command->kind == STITCH__TASK ? command->as.task.tiles : 1;
    for (size_t tile = 0; command->enabled && tile < tiles; tile++) {
      stitch_status status = stitch__command_run_tile(command, tile, 0, error);
      if (status != STITCH_OK) return stitch__hook_failed(status, "a task", error);
    }
  }
  return STITCH_OK;
}

void stitch__commands_release(const stitch__command *commands, size_t count) {
  for (size_t i = 0; i < count; i++)
    stitch__object_release(stitch__command_object(&commands[i]));
}
