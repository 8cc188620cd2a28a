/* The three releases of the plugin in examples/migration, each from a file of its own. */
#include "tests/format/support.h"

#include <stdlib.h>

static fixture host;
static stitch_registry *releases[4]; /* from 1 */

static void set_up(void) {
  open_registries();
  OK(stitch_device_open("cpu", NULL, &host.device, &last_error));
  for (int release = 1; release <= 3; release++) {
    const char *file =
        format("%s/examples/migration/v%d/.libs/tone.so", getenv("STITCH_BUILD_DIR"), release);
    stitch_registry_options options = {sizeof options, STITCH_NAMES(file)};
    OK(stitch_registry_open(&options, &releases[release], &last_error));
  }
}

static void tear_down(void) {
  for (int release = 1; release <= 3; release++)
    stitch_registry_release(releases[release]);
  fixture_close(&host);
  close_registries();
}

TestSuite(example, .init = set_up, .fini = tear_down);

static const char *saved_by(int release) {
  return read_file(
      format("%s/examples/migration/v%d/program.json", getenv("STITCH_SOURCE_DIR"), release));
}

/* Three quarters of the voice, less a quarter of the echo. */
static void check_result(stitch_program *program) {
  const float voice[] = {4, 8, -4, 100}, echo[] = {0, 4, 8, -20}, expected[] = {3, 5, -5, 80};
  DLTensor *out = tensor_new(&host, "f32[4]", NULL);
  stitch_executable *run;
  OK(stitch_executable_create(program, host.device, NULL, &run, &last_error));
  OK(stitch_executable_bind_input(run, 0, tensor_new(&host, "f32[4]", voice), &last_error));
  OK(stitch_executable_bind_input(run, 1, tensor_new(&host, "f32[4]", echo), &last_error));
  OK(stitch_executable_bind_output(run, 0, out, &last_error));
  OK(stitch_executable_launch(run, NULL, &last_error));
  cr_assert_arr_eq(tensor_read(&host, out), expected, sizeof expected);
  stitch_executable_release(run);
}

Test(example, every_release_writes_for_every_older_one_with_equal_results) {
  for (int author = 1; author <= 3; author++)
    for (int writer = author; writer <= 3; writer++) {
      stitch_program *program = program_of(releases[writer], saved_by(author));
      check_result(program);
      for (int reader = 1; reader <= writer; reader++) {
        stitch_target targets[3] = {{"tone.mix", reader}};
        if (writer == 3 && reader < 3) targets[1] = (stitch_target){"tone.gain", 0};
        const char *text;
        OK(write_for(program, targets, &text));
        cr_assert_str_eq(text, saved_by(reader));
        check_result(program_of(releases[reader], text));
      }
    }
}

Test(example, no_release_reads_a_newer_program) {
  for (int reader = 1; reader <= 3; reader++)
    for (int author = reader + 1; author <= 3; author++) {
      const char *text = saved_by(author);
      stitch_program *program;
      FAILS(stitch_program_parse(releases[reader], text, strlen(text), NULL, &program, &last_error),
            STITCH_INCOMPATIBLE, format("version %d of tone.mix", author),
            format("newer than version %d in ", reader), format("v%d/.libs/tone.so", reader));
    }
}

static stitch_program *edited(int release, const char *old, const char *replacement) {
  const char *text = saved_by(release), *at = strstr(text, old);
  cr_assert(at, "no %s", old);
  return program_of(releases[3],
                    format("{\"params\": {\"knob\": 0.25},%.*s%s%s", (int)(at - text - 1), text + 1,
                           replacement, at + strlen(old)));
}

static stitch_status write_as(stitch_program *program, const char *handler, uint32_t version) {
  return write_for(program, (stitch_target[]){{handler, version}, {0}}, NULL);
}

Test(example, a_downgrade_that_would_lose_meaning_is_refused) {
  FAILS(write_as(edited(3, "\"inf\"", "2"), "tone.mix", 2), STITCH_INCOMPATIBLE,
        "cannot limit to 2");
  FAILS(write_as(edited(3, "-1.0", "2"), "tone.gain", 0), STITCH_INCOMPATIBLE,
        "only the constant factor -1");
  stitch_program *fine = edited(2, "0.25", "0.125");
  OK(write_as(fine, "tone.mix", 2));
  FAILS(write_as(fine, "tone.mix", 1), STITCH_INCOMPATIBLE, "0.125 is no whole percent");
  stitch_program *live = edited(2, "{\"float\": 0.25}", "{\"param\": \"knob\"}");
  check_result(live);
  OK(write_as(live, "tone.mix", 2));
  FAILS(write_as(live, "tone.mix", 1), STITCH_INCOMPATIBLE,
        "needs a constant for amount, not \"knob\"");
}

Test(example, steps_read_shorthand) {
  check_result(edited(1, "{\"int\": 25}", "25.0"));
  HAS(text_of(edited(1, "\"percent\": {\"int\": 25}", "")), "\"amount\": {\"float\": 0.5}");
}
