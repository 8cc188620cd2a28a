/* A library that is no plugin. */
int needed_answer(void);
int needed_answer(void) {
  return 42;
}
