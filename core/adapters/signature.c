#include "adapters/signature.h"
#include "base/types.h"

#include <stdlib.h>

#define MEMBER stitch__field_member

enum {
  MAX_ITEMS = 1024,
  EXACT_DTYPES = STITCH_PRED | STITCH_I8 | STITCH_I16 | STITCH_I32 | STITCH_I64 | STITCH_U8 |
                 STITCH_U16 | STITCH_U32 | STITCH_U64
};

typedef struct reader {
  stitch__signature *signature;
  stitch_handler *descriptor;
} reader;

/* ---- Types ----------------------------------------------------------------------------------- */

static const char *skip_blanks(const char *at) {
  return at + strspn(at, " \t");
}

/* Moves past a dtype and the blanks around it. Gives 0 if there is none. */
static stitch_dtype take_dtype(const char **at) {
  const char *name = skip_blanks(*at);
  size_t length = strcspn(name, " \t|[");
  *at = skip_blanks(name + length);
  return stitch__dtype_parse(name, length);
}

static stitch_status read_dtypes(stitch__field field, stitch_dtype *out_dtypes) {
  const char *at = "any";
  STITCH__TRY(stitch__field_string(field, &at));
  if (!strcmp(at, "any")) return STITCH_OK;
  do {
    stitch_dtype dtype = take_dtype(&at);
    STITCH__EXPECT(field, dtype && (!*at || *at == '|'),
                   "a dtype such as f32, several such as f32|f64, or any");
    *out_dtypes |= dtype;
  } while (*at++);
  return STITCH_OK;
}

static bool parse_type(const char *at, stitch_type *type) {
  type->dtype = take_dtype(&at);
  if (!type->dtype || *at != '[') return false;
  at = skip_blanks(at + 1);
  while (*at >= '0' && *at <= '9' && type->rank < STITCH_MAX_RANK) {
    char *end;
    type->shape[type->rank++] = strtoll(at, &end, 10); /* one that overflows is too large anyway */
    at = skip_blanks(end);
    if (*at != ',') break;
    at = skip_blanks(at + 1);
  }
  return *at == ']' && !*skip_blanks(at + 1);
}

static stitch_status read_type(stitch__field field, stitch_type *type) {
  STITCH__EXPECT(
      field, stitch__json_string(field.json) && parse_type(stitch__json_string(field.json), type),
      "a type of at most 8 fixed sizes, such as i32[] or f32[2,3]");
  return stitch__field_locate(field, stitch__type_check(type, field.document->error));
}

/* ---- Operands and results -------------------------------------------------------------------- */

static stitch_status read_flag(stitch__field field, uint64_t flag, stitch_operand *item) {
  bool is_set = item->flags & flag;
  STITCH__TRY(stitch__field_bool(field, &is_set));
  item->flags = is_set ? item->flags | flag : item->flags & ~flag;
  return STITCH_OK;
}

/* What operands and results share. A bare string stands for the dtypes. */
static stitch_status read_item(stitch__field field, const char *const *keys, stitch_operand *item) {
  if (stitch__json_string(field.json)) return read_dtypes(field, &item->dtypes);
  STITCH__EXPECT(field, stitch__json_is_object(field.json), "a dtype, \"token\" or an object");
  STITCH__TRY(stitch__field_check_keys(field, keys, 0));
  int64_t rank = -1;
  STITCH__TRY(stitch__field_integer(MEMBER(field, "rank"), 0, STITCH_MAX_RANK, &rank));
  if (rank >= 0) item->ranks = STITCH_RANK(rank);
  STITCH__TRY(stitch__field_keep_string(MEMBER(field, "name"), &item->name));
  STITCH__TRY(read_flag(MEMBER(field, "optional"), STITCH_OPTIONAL, item));
  STITCH__TRY(read_flag(MEMBER(field, "variadic"), STITCH_VARIADIC, item));
  return read_dtypes(MEMBER(field, "dtype"), &item->dtypes);
}

static stitch_status read_operand(reader *r, stitch__field field, stitch_operand *operand) {
  STITCH__TRY(read_item(
      field, STITCH_NAMES("name", "dtype", "rank", "optional", "variadic", "differentiable"),
      operand));
  if (r->descriptor->gradient && (!operand->dtypes || operand->dtypes & ~(uint32_t)EXACT_DTYPES))
    operand->flags |= STITCH_DIFFERENTIABLE;
  return read_flag(MEMBER(field, "differentiable"), STITCH_DIFFERENTIABLE, operand);
}

/* `field` is a name, or a position among the handler's own arguments, where tokens count. */
static stitch_status find_operand(const reader *r, stitch__field field, uint32_t *out_index) {
  const stitch__signature_list *list = &r->signature->operands;
  const char *name = stitch__json_string(field.json);
  int64_t position = -1;
  if (!name) STITCH__TRY(stitch__field_integer(field, INT64_MIN, INT64_MAX, &position));
  const stitch_operand *found = NULL;
  *out_index = 0;
  for (size_t i = 0; i < list->count && !found; i++) {
    const stitch_operand *each = list->items[i];
    if (each && (name ? !strcmp(each->name, name) : position == (int64_t)i)) found = each;
    *out_index += each && !found;
  }
  STITCH__EXPECT(field, found && !(found->flags & (STITCH_OPTIONAL | STITCH_VARIADIC)),
                 "the position or name of an entry of \"args\" that is always a tensor");
  return STITCH_OK;
}

static stitch_status read_alias(reader *r, stitch__field field, stitch_operand *result,
                                stitch__result_rule *rule) {
  STITCH__TRY(find_operand(r, field, &rule->operand));
  for (const stitch__result_rule *other = r->signature->rules; other < rule; other++)
    if (other->is_alias && other->operand == rule->operand)
      return STITCH__FIELD_FAIL(field, "two results alias the same operand");
  result->reuses = r->descriptor->operands[rule->operand]->name;
  rule->is_alias = r->signature->has_aliases = true;
  return STITCH_OK;
}

static stitch_status read_like(reader *r, stitch__field field, const stitch_operand *result,
                               stitch__result_rule *rule) {
  rule->type.dtype = result->dtypes;
  STITCH__EXPECT(MEMBER(field, "dtype"), !(result->dtypes & (result->dtypes - 1)), "one dtype");
  return find_operand(r, MEMBER(field, "like"), &rule->operand);
}

static stitch_status read_rule(reader *r, stitch__field field, stitch_operand *result,
                               stitch__result_rule *rule) {
  if (stitch__json_string(field.json) && strchr(stitch__json_string(field.json), '['))
    return read_type(field, &rule->type);
  STITCH__TRY(read_item(
      field, STITCH_NAMES("name", "like", "alias", "type", "dtype", "rank", "optional", "variadic"),
      result));
  stitch__field like = MEMBER(field, "like"), alias = MEMBER(field, "alias"),
                type = MEMBER(field, "type");
  int ways = !!like.json + !!alias.json + !!type.json;
  if (ways > 1 || (result->dtypes && (alias.json || type.json)))
    return STITCH__FIELD_FAIL(field,
                              "a result has one of \"like\", \"alias\" and \"type\" at most, "
                              "and only \"like\" goes with \"dtype\"");
  if (ways && result->flags & STITCH_VARIADIC)
    return STITCH__FIELD_FAIL(field, "the types of a variadic result are left to the caller");
  if (like.json) return read_like(r, field, result, rule);
  if (alias.json && result->flags & STITCH_OPTIONAL)
    return STITCH__FIELD_FAIL(field, "a result that aliases an operand cannot be optional");
  if (alias.json) return read_alias(r, alias, result, rule);
  r->signature->is_open |= !ways;
  return type.json ? read_type(type, &rule->type) : STITCH_OK;
}

/* The descriptor also gets what the rule implies, for those who read it. */
static stitch_status read_result(reader *r, stitch__field field, stitch_operand *result) {
  stitch__result_rule *rule = &r->signature->rules[r->signature->rule_count++];
  rule->operand = STITCH__NONE;
  STITCH__TRY(read_rule(r, field, result, rule));
  if (rule->type.dtype)
    result->dtypes = rule->type.dtype;
  else if (rule->operand != STITCH__NONE)
    result->dtypes = r->descriptor->operands[rule->operand]->dtypes;
  return STITCH_OK;
}

static stitch_status read_list(reader *r, stitch__field field, const char *default_name,
                               stitch_status (*read)(reader *, stitch__field, stitch_operand *),
                               stitch__signature_list *list,
                               const stitch_operand *const **out_declared) {
  list->count = stitch__json_item_count(field.json);
  list->items = STITCH__REGION_NEW(field.region, const stitch_operand *, list->count);
  const stitch_operand **declared =
      STITCH__REGION_NEW(field.region, const stitch_operand *, list->count + 1);
  if (!list->items || !declared) return STITCH__NO_MEMORY(field.document->error);
  *out_declared = declared;
  for (size_t i = 0; i < list->count; i++) {
    stitch__field entry = stitch__field_item(field, i);
    if (stitch__json_string(entry.json) && !strcmp(stitch__json_string(entry.json), "token")) {
      r->descriptor->flags |= STITCH_SIDE_EFFECTS;
      continue;
    }
    stitch_operand *item = STITCH__REGION_NEW(field.region, stitch_operand, 1);
    const char *name = stitch__region_format(field.region, "%s%zu", default_name, i);
    if (!item || !name) return STITCH__NO_MEMORY(field.document->error);
    *item = (stitch_operand){sizeof *item, name};
    list->items[i] = *declared++ = item;
    STITCH__TRY(read(r, entry, item));
  }
  return STITCH_OK;
}

static stitch_status check_list(stitch__field field) {
  STITCH__EXPECT(field, !field.json || stitch__json_is_list(field.json), "a list");
  if (stitch__json_item_count(field.json) <= MAX_ITEMS) return STITCH_OK;
  return STITCH__FIELD_FAIL(field, "\"%s\" is past the limit of %d entries", field.key, MAX_ITEMS);
}

stitch_status stitch__signature_read(stitch__field handler, stitch__signature *signature,
                                     stitch_handler *descriptor) {
  reader r = {signature, descriptor};
  stitch__field args = MEMBER(handler, "args"), results = MEMBER(handler, "results");
  STITCH__TRY(check_list(args));
  STITCH__TRY(check_list(results));
  signature->rules = STITCH__REGION_NEW(handler.region, stitch__result_rule,
                                        stitch__json_item_count(results.json));
  if (!signature->rules) return STITCH__NO_MEMORY(handler.document->error);
  STITCH__TRY(
      read_list(&r, args, "arg", read_operand, &signature->operands, &descriptor->operands));
  return read_list(&r, results, "result", read_result, &signature->results, &descriptor->results);
}

/* ---- Inference ------------------------------------------------------------------------------- */

stitch_type stitch__signature_result_type(const stitch__signature *signature,
                                          const stitch_call *call, size_t index) {
  const stitch__result_rule *rule =
      &signature->rules[STITCH__MIN(index, signature->rule_count - 1)];
  if (rule->operand == STITCH__NONE) return rule->type;
  stitch_type type = stitch_type_of(call->operands[rule->operand]);
  if (rule->type.dtype) type.dtype = rule->type.dtype;
  return type;
}

stitch_status stitch__signature_check_results(const stitch__signature *signature,
                                              const stitch_call *call, stitch_error *error) {
  for (size_t i = 0; i < call->result_count; i++) {
    if (!call->results[i]) continue;
    stitch_type expected = stitch__signature_result_type(signature, call, i);
    stitch_type stated = stitch_type_of(call->results[i]);
    if (expected.dtype && !stitch__type_equal(&expected, &stated))
      return STITCH__FAIL(error, STITCH_TYPE_MISMATCH, "result %zu is stated as %s, expected %s", i,
                          stitch__type_text(&stated).text, stitch__type_text(&expected).text);
  }
  return STITCH_OK;
}
