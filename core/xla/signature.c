#include "xla/signature.h"
#include "base/types.h"

#include <stdlib.h>

#define MEMBER stitch__node_member

enum {
  MAX_ITEMS = 1024,
  EXACT_DTYPES = STITCH_PRED | STITCH_I8 | STITCH_I16 | STITCH_I32 | STITCH_I64 | STITCH_U8 |
                 STITCH_U16 | STITCH_U32 | STITCH_U64
};

typedef struct reader {
  stitch__xla_signature *signature;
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

static stitch_status read_dtypes(stitch__node node, stitch_dtype *out_dtypes) {
  const char *at = "any";
  STITCH__TRY(stitch__node_string(node, &at));
  if (!strcmp(at, "any")) return STITCH_OK;
  do {
    stitch_dtype dtype = take_dtype(&at);
    STITCH__EXPECT(node, dtype && (!*at || *at == '|'),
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

static stitch_status read_type(stitch__node node, stitch_type *type) {
  STITCH__EXPECT(node, json_is_string(node.json) && parse_type(json_string_value(node.json), type),
                 "a type of at most 8 fixed sizes, such as i32[] or f32[2,3]");
  return stitch__node_blame(node, stitch__type_check(type, node.document->error));
}

/* ---- Operands and results -------------------------------------------------------------------- */

static stitch_status read_flag(stitch__node node, uint64_t flag, stitch_operand *item) {
  bool is_set = item->flags & flag;
  STITCH__TRY(stitch__node_bool(node, &is_set));
  item->flags = is_set ? item->flags | flag : item->flags & ~flag;
  return STITCH_OK;
}

/* What operands and results share. A bare string stands for the dtypes. */
static stitch_status read_item(stitch__node node, const char *const *keys, stitch_operand *item) {
  if (json_is_string(node.json)) return read_dtypes(node, &item->dtypes);
  STITCH__EXPECT(node, json_is_object(node.json), "a dtype, \"token\" or an object");
  STITCH__TRY(stitch__node_check_keys(node, keys, 0));
  int64_t rank = -1;
  STITCH__TRY(stitch__node_integer(MEMBER(node, "rank"), 0, STITCH_MAX_RANK, &rank));
  if (rank >= 0) item->ranks = STITCH_RANK(rank);
  STITCH__TRY(stitch__node_keep_string(MEMBER(node, "name"), &item->name));
  STITCH__TRY(read_flag(MEMBER(node, "optional"), STITCH_OPTIONAL, item));
  STITCH__TRY(read_flag(MEMBER(node, "variadic"), STITCH_VARIADIC, item));
  return read_dtypes(MEMBER(node, "dtype"), &item->dtypes);
}

static stitch_status read_operand(reader *r, stitch__node node, stitch_operand *operand) {
  STITCH__TRY(read_item(
      node, STITCH_NAMES("name", "dtype", "rank", "optional", "variadic", "differentiable"),
      operand));
  if (r->descriptor->gradient && (!operand->dtypes || operand->dtypes & ~(uint32_t)EXACT_DTYPES))
    operand->flags |= STITCH_DIFFERENTIABLE;
  return read_flag(MEMBER(node, "differentiable"), STITCH_DIFFERENTIABLE, operand);
}

/* `node` is a name, or a position among the handler's own arguments, where tokens count. */
static stitch_status find_operand(const reader *r, stitch__node node, uint32_t *out_index) {
  const stitch__xla_list *list = &r->signature->operands;
  const char *name = json_string_value(node.json);
  int64_t position = -1;
  if (!name) STITCH__TRY(stitch__node_integer(node, INT64_MIN, INT64_MAX, &position));
  const stitch_operand *found = NULL;
  *out_index = 0;
  for (size_t i = 0; i < list->count && !found; i++) {
    const stitch_operand *each = list->items[i];
    if (each && (name ? !strcmp(each->name, name) : position == (int64_t)i)) found = each;
    *out_index += each && !found;
  }
  STITCH__EXPECT(node, found && !(found->flags & (STITCH_OPTIONAL | STITCH_VARIADIC)),
                 "the position or name of an entry of \"args\" that is always a tensor");
  return STITCH_OK;
}

static stitch_status read_alias(reader *r, stitch__node node, stitch_operand *result,
                                stitch__xla_result *rule) {
  STITCH__TRY(find_operand(r, node, &rule->operand));
  for (const stitch__xla_result *other = r->signature->rules; other < rule; other++)
    if (other->is_alias && other->operand == rule->operand)
      return STITCH__NODE_FAIL(node, "two results alias the same operand");
  result->reuses = r->descriptor->operands[rule->operand]->name;
  rule->is_alias = r->signature->has_aliases = true;
  return STITCH_OK;
}

static stitch_status read_like(reader *r, stitch__node node, const stitch_operand *result,
                               stitch__xla_result *rule) {
  rule->type.dtype = result->dtypes;
  STITCH__EXPECT(MEMBER(node, "dtype"), !(result->dtypes & (result->dtypes - 1)), "one dtype");
  return find_operand(r, MEMBER(node, "like"), &rule->operand);
}

static stitch_status read_rule(reader *r, stitch__node node, stitch_operand *result,
                               stitch__xla_result *rule) {
  if (json_is_string(node.json) && strchr(json_string_value(node.json), '['))
    return read_type(node, &rule->type);
  STITCH__TRY(read_item(
      node, STITCH_NAMES("name", "like", "alias", "type", "dtype", "rank", "optional", "variadic"),
      result));
  stitch__node like = MEMBER(node, "like"), alias = MEMBER(node, "alias"),
               type = MEMBER(node, "type");
  int ways = !!like.json + !!alias.json + !!type.json;
  if (ways > 1 || (result->dtypes && (alias.json || type.json)))
    return STITCH__NODE_FAIL(node, "a result has one of \"like\", \"alias\" and \"type\" at most, "
                                   "and only \"like\" goes with \"dtype\"");
  if (ways && result->flags & STITCH_VARIADIC)
    return STITCH__NODE_FAIL(node, "the types of a variadic result are left to the caller");
  if (like.json) return read_like(r, node, result, rule);
  if (alias.json && result->flags & STITCH_OPTIONAL)
    return STITCH__NODE_FAIL(node, "a result that aliases an operand cannot be optional");
  if (alias.json) return read_alias(r, alias, result, rule);
  r->signature->is_open |= !ways;
  return type.json ? read_type(type, &rule->type) : STITCH_OK;
}

/* The descriptor also gets what the rule implies, for those who read it. */
static stitch_status read_result(reader *r, stitch__node node, stitch_operand *result) {
  stitch__xla_result *rule = &r->signature->rules[r->signature->rule_count++];
  rule->operand = STITCH__NONE;
  STITCH__TRY(read_rule(r, node, result, rule));
  if (rule->type.dtype)
    result->dtypes = rule->type.dtype;
  else if (rule->operand != STITCH__NONE)
    result->dtypes = r->descriptor->operands[rule->operand]->dtypes;
  return STITCH_OK;
}

static stitch_status read_list(reader *r, stitch__node node, const char *default_name,
                               stitch_status (*read)(reader *, stitch__node, stitch_operand *),
                               stitch__xla_list *list, const stitch_operand *const **out_declared) {
  list->count = json_array_size(node.json);
  list->items = STITCH__ARENA_NEW(node.arena, const stitch_operand *, list->count);
  const stitch_operand **declared =
      STITCH__ARENA_NEW(node.arena, const stitch_operand *, list->count + 1);
  if (!list->items || !declared) return STITCH__NO_MEMORY(node.document->error);
  *out_declared = declared;
  for (size_t i = 0; i < list->count; i++) {
    stitch__node entry = stitch__node_item(node, i);
    if (json_is_string(entry.json) && !strcmp(json_string_value(entry.json), "token")) {
      r->descriptor->flags |= STITCH_SIDE_EFFECTS;
      continue;
    }
    stitch_operand *item = STITCH__ARENA_NEW(node.arena, stitch_operand, 1);
    const char *name = stitch__arena_format(node.arena, "%s%zu", default_name, i);
    if (!item || !name) return STITCH__NO_MEMORY(node.document->error);
    *item = (stitch_operand){sizeof *item, name};
    list->items[i] = *declared++ = item;
    STITCH__TRY(read(r, entry, item));
  }
  return STITCH_OK;
}

static stitch_status check_list(stitch__node node) {
  STITCH__EXPECT(node, !node.json || json_is_array(node.json), "a list");
  if (json_array_size(node.json) <= MAX_ITEMS) return STITCH_OK;
  return STITCH__NODE_FAIL(node, "\"%s\" is past the limit of %d entries", node.key, MAX_ITEMS);
}

stitch_status stitch__xla_signature_read(stitch__node handler, stitch__xla_signature *signature,
                                         stitch_handler *descriptor) {
  reader r = {signature, descriptor};
  stitch__node args = MEMBER(handler, "args"), results = MEMBER(handler, "results");
  STITCH__TRY(check_list(args));
  STITCH__TRY(check_list(results));
  signature->rules =
      STITCH__ARENA_NEW(handler.arena, stitch__xla_result, json_array_size(results.json));
  if (!signature->rules) return STITCH__NO_MEMORY(handler.document->error);
  STITCH__TRY(
      read_list(&r, args, "arg", read_operand, &signature->operands, &descriptor->operands));
  return read_list(&r, results, "result", read_result, &signature->results, &descriptor->results);
}

/* ---- Inference ------------------------------------------------------------------------------- */

stitch_type stitch__xla_result_type(const stitch__xla_signature *signature, const stitch_call *call,
                                    size_t index) {
  const stitch__xla_result *rule = &signature->rules[STITCH__MIN(index, signature->rule_count - 1)];
  if (rule->operand == STITCH__NONE) return rule->type;
  stitch_type type = stitch_type_of(call->operands[rule->operand]);
  if (rule->type.dtype) type.dtype = rule->type.dtype;
  return type;
}

stitch_status stitch__xla_check_results(const stitch__xla_signature *signature,
                                        const stitch_call *call, stitch_error *error) {
  for (size_t i = 0; i < call->result_count; i++) {
    if (!call->results[i]) continue;
    stitch_type expected = stitch__xla_result_type(signature, call, i);
    stitch_type stated = stitch_type_of(call->results[i]);
    if (expected.dtype && !stitch__type_equal(&expected, &stated))
      return STITCH__FAIL(error, STITCH_TYPE_MISMATCH, "result %zu is stated as %s, expected %s", i,
                          stitch__type_text(&stated).text, stitch__type_text(&expected).text);
  }
  return STITCH_OK;
}
