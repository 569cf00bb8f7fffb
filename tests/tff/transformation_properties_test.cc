// What holds for every well-typed program, tried on random ones. HANSA_PROGRAMS sets how many.
#include <cstdlib>
#include <map>
#include <set>

#include "hansa/compiler/compile.h"
#include "hansa/formats/computation_format.h"
#include "hansa/ir/verify.h"
#include "hansa/runtime/plain_evaluator.h"
#include "hansa/tff/transformations.h"
#include "tests/support/programs.h"

namespace hansa {
namespace {

using Kind = Expr::Kind;
using enum Intrinsic;

struct Sample {
  test::RandomProgram program;
  Value result;
};

uint64_t program_count() {
  const char* wanted = std::getenv("HANSA_PROGRAMS");
  return wanted == nullptr ? 150 : std::stoull(wanted);
}

const std::vector<Sample>& samples() {
  static const std::vector<Sample> all = [] {
    std::vector<Sample> made;
    for (uint64_t seed = 0; seed < program_count(); ++seed) {
      const test::RandomProgram program = test::random_program(seed);
      made.push_back(
          {program,
           with_context([&] { return fmt::format("seed {}", seed); },
                        [&] { return evaluate_plainly(program.computation, program.argument); })});
    }
    return made;
  }();
  return all;
}

using Predicate = std::function<bool(const Expr&)>;

bool any_part(const Expr& expr, const Predicate& test) {
  bool found = false;
  visit_preorder(expr, [&](const Expr& part) { found = found || test(part); });
  return found;
}

std::vector<Variable> bindings(const Expr& expr) {
  std::vector<Variable> all;
  visit_preorder(expr, [&](const Expr& part) {
    if (part.kind() == Kind::kLambda && part.parameter()) all.push_back(*part.parameter());
    if (part.kind() != Kind::kBlock) return;
    for (const Local& local : part.locals()) all.push_back(local.variable);
  });
  return all;
}

size_t uses(const Expr& scope, const Variable& variable) {
  size_t count = 0;
  visit_preorder(scope, [&](const Expr& part) {
    if (part.kind() == Kind::kReference && part.variable() == variable) ++count;
  });
  return count;
}

bool any_local(const Expr& expr, const std::function<bool(const Expr&, const Local&)>& test) {
  return any_part(expr, [&](const Expr& block) {
    return block.kind() == Kind::kBlock &&
           std::ranges::any_of(block.locals(), [&](const Local& l) { return test(block, l); });
  });
}

bool has_unique_names(const Expr& expr) {
  std::set<std::string> names;
  return std::ranges::all_of(bindings(expr),
                             [&](const Variable& v) { return names.insert(v.name()).second; });
}

bool has_no_unused_local(const Expr& expr) {
  return !any_local(
      expr, [](const Expr& block, const Local& local) { return uses(block, local.variable) == 0; });
}

bool only_widens(const Local& local) { return local.variable.type() != local.value.type(); }

bool calls(const Expr& expr, Kind callee) {
  return expr.kind() == Kind::kCall && expr.function().kind() == callee;
}

bool is_map(const Expr& expr) {
  return calls(expr, Kind::kIntrinsic) && expr.argument()->kind() == Kind::kStruct &&
         std::set{kMap, kMapAllEqual, kApply, kSequenceMap}.contains(
             expr.function().which_intrinsic());
}

bool is_call_dominant(const Expr& expr);

bool is_simple(const Expr& expr) {
  if (expr.kind() == Kind::kLambda) return is_call_dominant(expr.result());
  if (expr.kind() == Kind::kStruct) return std::ranges::all_of(expr.elements(), is_simple);
  if (expr.kind() == Kind::kSelection) {
    return expr.source().kind() != Kind::kStruct && is_simple(expr.source());
  }
  return expr.kind() != Kind::kCall && expr.kind() != Kind::kBlock;
}

bool is_call_dominant(const Expr& expr) {
  if (expr.kind() != Kind::kBlock) return is_simple(expr);
  return is_simple(expr.result()) && std::ranges::all_of(expr.locals(), [](const Local& local) {
           const Expr& value = local.value;
           if (value.kind() != Kind::kCall) return only_widens(local) && is_simple(value);
           return !calls(value, Kind::kLambda) && is_simple(value.function()) &&
                  (!value.argument() || is_simple(*value.argument()));
         });
}

/// Whether some call takes, as its argument or in it, a local that `joins` says it could absorb.
bool has_chain(const Expr& expr,
               const std::function<bool(const Expr&, const Local&, const Expr&)>& joins) {
  return any_local(expr, [&](const Expr& block, const Local& first) {
    return std::ranges::any_of(block.locals(), [&](const Local& second) {
      return uses(second.value, first.variable) > 0 && joins(block, first, second.value);
    });
  });
}

bool has_chained_maps(const Expr& expr) {
  return has_chain(expr, [](const Expr& block, const Local& first, const Expr& second) {
    return is_map(first.value) && is_map(second) && uses(block, first.variable) == 1 &&
           uses(second.argument()->elements()[1], first.variable) == 1 &&
           first.value.function().which_intrinsic() == second.function().which_intrinsic();
  });
}

bool is_fused(const Expr& expr) {
  // Two graphs stay apart only if something else must run between them.
  const auto has_two_graphs_alone = [](const Expr& part) {
    return part.kind() == Kind::kBlock && part.locals().size() > 1 &&
           std::ranges::all_of(part.locals(),
                               [](const Local& l) { return calls(l.value, Kind::kCompiled); });
  };
  return is_call_dominant(expr) && !has_chained_maps(expr) && !any_part(expr, has_two_graphs_alone);
}

bool has_intrinsic(const Expr& expr, const std::set<Intrinsic>& intrinsics) {
  return any_part(expr, [&](const Expr& part) {
    return part.kind() == Kind::kIntrinsic && intrinsics.contains(part.which_intrinsic());
  });
}

bool is_reduced(const Expr& expr) {
  const auto is_reducible_arithmetic = [](const Expr& part) {
    return part.kind() == Kind::kIntrinsic &&
           has_intrinsic(part, {kGenericPlus, kGenericMultiply, kGenericDivide}) &&
           !(part.type().result().is_at(Placement::kClients) && part.type().result().all_equal());
  };
  return !has_intrinsic(expr,
                        {kSum, kMean, kWeightedMean, kMin, kMax, kSequenceSum, kGenericZero}) &&
         !any_part(expr, is_reducible_arithmetic);
}

struct Transformation {
  std::string name;
  std::function<Transformed(const Expr&)> apply;
  Predicate is_normal;
};

Predicate has_no(const Predicate& test) {
  return [test](const Expr& expr) { return !any_part(expr, test); };
}

std::vector<Transformation> transformations() {
  return {
      {"CompiledNames", replace_compiled_computations_names_with_unique_names,
       [](const Expr& expr) {
         int count = 0;
         return !any_part(expr, [&](const Expr& part) {
           return part.kind() == Kind::kCompiled && part.name() != std::to_string(++count);
         });
       }},
      {"UniqueNames", uniquify_reference_names, has_unique_names},
      {"InlineLocals", [](const Expr& expr) { return inline_block_locals(expr); },
       [](const Expr& expr) {
         return has_no_unused_local(expr) && !any_local(expr, [](const Expr&, const Local& local) {
                  return local.value.depth() == 1 && !only_widens(local);
                });
       }},
      {"InlineAllLocals",
       [](const Expr& expr) { return inline_block_locals(expr, {.duplicate_calls = true}); },
       [](const Expr& expr) {
         return !any_local(expr, [](const Expr&, const Local& l) { return !only_widens(l); });
       }},
      {"CalledLambdas", replace_called_lambda_with_block,
       has_no([](const Expr& part) { return calls(part, Kind::kLambda); })},
      {"Selections", replace_selection_from_tuple_with_element, has_no([](const Expr& part) {
         return part.kind() == Kind::kSelection && part.source().kind() == Kind::kStruct;
       })},
      {"UnusedLocals", remove_unused_block_locals, has_no_unused_local},
      {"MappedIdentities", remove_mapped_or_applied_identity, has_no([](const Expr& part) {
         if (!is_map(part)) return false;
         const Expr& function = part.argument()->elements()[0];
         return function.kind() == Kind::kLambda && function.result().kind() == Kind::kReference &&
                function.result().variable() == function.parameter() &&
                part.type().is_assignable_from(part.argument()->elements()[1].type());
       })},
      {"Intrinsics", replace_intrinsics_with_bodies, is_reduced},
      {"SecureIntrinsics", replace_secure_intrinsics_with_insecure_bodies,
       [](const Expr& expr) {
         return !has_intrinsic(expr,
                               {kSecureSum, kSecureSumBitwidth, kSecureModularSum, kSecureSelect});
       }},
      {"CallDominant", to_call_dominant,
       [](const Expr& expr) { return is_call_dominant(expr) && has_no_unused_local(expr); }},
      {"ChainedMaps", merge_chained_federated_maps_or_applys,
       [](const Expr& expr) { return is_call_dominant(expr) && !has_chained_maps(expr); }},
      {"Fusion", fuse_local_computations, is_fused},
  };
}

class EachTransformation : public ::testing::TestWithParam<size_t> {};

TEST_P(EachTransformation, KeepsTypeAndMeaningAndReachesItsNormalForm) {
  const Transformation transformation = transformations()[GetParam()];
  size_t had_work = 0;
  for (const Sample& sample : samples()) {
    SCOPED_TRACE(fmt::format("seed {}", &sample - samples().data()));
    const Expr& before = sample.program.computation.expr();
    const auto [after, changed] = transformation.apply(before);
    ASSERT_EQ(to_string(after.type()), to_string(before.type()));
    ASSERT_EQ(changed, after.id() != before.id());
    ASSERT_TRUE(transformation.is_normal(after)) << to_string(after);
    had_work += transformation.is_normal(before) ? 0 : 1;
    ASSERT_TRUE(test::same_value(evaluate_plainly(Computation(after), sample.program.argument),
                                 sample.result))
        << to_string(before) << "\nbecame\n"
        << to_string(after);
    const Transformed again = transformation.apply(after);
    ASSERT_TRUE(!again.changed || to_string(again.expr) == to_string(after))
        << to_string(after) << "\nbecame\n"
        << to_string(again.expr);
  }
  EXPECT_GT(had_work, samples().size() / 10);
}

INSTANTIATE_TEST_SUITE_P(RandomPrograms, EachTransformation,
                         ::testing::Range<size_t>(0, transformations().size()),
                         [](const auto& info) { return transformations()[info.param].name; });

TEST(RandomPrograms, TransformationsComposeInAnyOrderAndTheResultRuns) {
  const std::vector<Transformation> all = transformations();
  Random random(1);
  Runtime runtime({.threads = 1});
  for (const Sample& sample : samples()) {
    std::string steps = fmt::format("seed {}", &sample - samples().data());
    Expr expr = sample.program.computation.expr();
    for (int step = 0; step < 5; ++step) {
      const Transformation& next = all[random.below(all.size())];
      steps += ", " + next.name;
      expr = next.apply(expr).expr;
    }
    ASSERT_TRUE(expr.type() == sample.program.computation.type()) << steps;
    ASSERT_TRUE(
        test::same_value(runtime.run(Computation(expr), sample.program.argument), sample.result))
        << steps;
  }
}

TEST(RandomPrograms, TransformedProgramsSurviveBeingWrittenAndRead) {
  const std::vector<Transformation> all = transformations();
  for (size_t seed = 0; seed < samples().size(); ++seed) {
    const auto& [program, result] = samples()[seed];
    const Transformation& transformation = all[seed % all.size()];
    SCOPED_TRACE(fmt::format("seed {}, {}", seed, transformation.name));
    const Computation read(deserialize_computation(
        serialize_computation(transformation.apply(program.computation.expr()).expr)));
    ASSERT_EQ(to_string(read.type()), to_string(program.computation.type()));
    ASSERT_TRUE(test::same_value(evaluate_plainly(read, program.argument), result));
  }
}

TEST(RandomPrograms, TransformationsKeepTheTypeOfEachOpenPart) {
  const std::vector<Transformation> all = transformations();
  for (const Sample& sample : std::span(samples()).first(samples().size() / 5)) {
    for (const Local& local : sample.program.computation.expr().result().locals()) {
      const std::vector<Variable> free = free_variables(local.value);
      for (const Transformation& transformation : all) {
        const Expr after = transformation.apply(local.value).expr;
        ASSERT_TRUE(after.type() == local.value.type()) << transformation.name;
        for (const Variable& variable : free_variables(after)) {
          ASSERT_NE(std::ranges::find(free, variable), free.end()) << transformation.name;
        }
      }
    }
  }
}

TEST(RandomPrograms, TheRuntimeAgreesWithThePlainEvaluatorAtAnyThreadCount) {
  constexpr uint64_t kKey = 7;
  Runtime one({.threads = 1, .seed = kKey});
  Runtime two({.threads = 2, .seed = kKey});
  Runtime seven({.threads = 7, .seed = kKey});
  uint64_t random_ones = 0;
  for (uint64_t seed = 0; seed < 2 * program_count(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const auto [computation, argument] = test::random_program(seed / 2, seed % 2 == 1);
    const CallOptions call{.call_number = seed};
    const Value expected = evaluate_plainly(computation, argument, call, kKey);
    const Value first = one.run(computation, argument, call);
    ASSERT_TRUE(test::same_value(first, expected)) << to_string(computation);
    // Floats print with all their bits.
    ASSERT_EQ(to_string(two.run(computation, argument, call)), to_string(first));
    ASSERT_EQ(to_string(seven.run(computation, argument, call)), to_string(first));
    const Value next = one.run(computation, argument, {.call_number = seed + 1});
    if (to_string(next) != to_string(first)) ++random_ones;
  }
  EXPECT_GT(random_ones, program_count() / 2);
}

TEST(RandomPrograms, CoverTheWholeLanguage) {
  std::set<Kind> kinds;
  std::set<Intrinsic> needed;
  std::map<std::string, size_t> seen;
  for (const auto& [program, result] : samples()) {
    const Expr& expr = program.computation.expr();
    visit_preorder(expr, [&](const Expr& part) { kinds.insert(part.kind()); });
    // Only what the result needs counts.
    visit_preorder(to_call_dominant(expr).expr, [&](const Expr& part) {
      if (part.kind() == Kind::kIntrinsic) needed.insert(part.which_intrinsic());
    });
    const auto note = [&](const std::string& feature, bool present) {
      seen[feature] += present ? 1 : 0;
    };
    const auto note_lambda = [&](const std::string& feature, const Predicate& test) {
      note(feature, any_part(expr, [&](const Expr& e) {
             return e.kind() == Kind::kLambda && e.parameter() && test(e);
           }));
    };
    note_lambda("capture", [](const Expr& e) { return !free_variables(e).empty(); });
    note_lambda("higher order", [](const Expr& e) { return e.parameter()->type().is_function(); });
    note_lambda("curried", [](const Expr& e) { return e.type().result().is_function(); });
    note("repeated name", !has_unique_names(expr));
    note("wider local",
         any_local(expr, [](const Expr&, const Local& l) { return only_widens(l); }));
    note("wider parameter", any_part(expr, [](const Expr& e) {
           return calls(e, Kind::kLambda) && e.argument() &&
                  e.argument()->type() != e.function().type().parameter();
         }));
    note("zero clients", program.argument["each"].size() == 0);
    const std::vector<compiler::Stage> stages = compiler::compile(expr).stages;
    note("dependent aggregations", stages.size() > 2);
    note("kept across stages", std::ranges::any_of(stages, [&](const compiler::Stage& stage) {
           return std::ranges::any_of(stages[0].kept, [&](compiler::ValueId id) {
             return std::ranges::count(stage.client.captured, id) > 0;
           });
         }));
  }
  EXPECT_EQ(kinds.size(), static_cast<size_t>(Kind::kPlacement) + 1);
  for (int index = 0; index <= static_cast<int>(kGenericZero); ++index) {
    EXPECT_TRUE(needed.contains(Intrinsic{index})) << to_string(Intrinsic{index});
  }
  for (const auto& [feature, count] : seen) EXPECT_GE(count, 5) << feature;
}

}  // namespace
}  // namespace hansa
