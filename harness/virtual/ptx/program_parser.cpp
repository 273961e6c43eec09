// Indexes the top level of a translation unit. Function bodies are skipped.
#include <algorithm>

#include "core/text.h"
#include "virtual/ptx/program.h"

namespace gpurig::ptx {
namespace {

std::vector<Declaration> ParseParameterList(Lexer& lexer) {
  std::vector<Declaration> parameters;
  if (!lexer.Accept("(")) return parameters;
  while (!lexer.Accept(")")) {
    if (!parameters.empty()) lexer.Expect(",");
    parameters.push_back(ParseDeclaration(lexer));
    const Declaration& added = parameters.back();
    if (added.space != Space::kParam && added.space != Space::kRegister) {
      lexer.Fail("a parameter is in the wrong state space");
    }
    if (added.bytes > kMaxLocalBytes) lexer.Fail("a parameter is too large");
  }
  return parameters;
}

void ParseTuning(Lexer& lexer, Function& function) {
  while (lexer.peek().kind == Token::kDirective) {
    const std::string_view name = lexer.Next().text;
    if (name == ".pragma") {
      lexer.SkipPast(";");
      continue;
    }
    std::array<u32, 3> values = {1, 1, 1};
    for (u32& value : values) {
      if (lexer.peek().kind != Token::kNumber) break;
      value = lexer.ReadCount(1 << 20, "a launch bound");
      lexer.Accept(",");
    }
    const u64 product = u64{values[0]} * values[1] * values[2];
    if (name == ".maxntid") function.max_threads = std::min<u64>(product, 1 << 20);
    if (name == ".reqntid") function.required_block = values;
    if (name == ".reqnctapercluster") function.needs_cluster = product > 1;
  }
}

int ParseTarget(Lexer& lexer) {
  int target = 0;
  do {
    const std::string_view name = lexer.Expect(Token::kName, "a target");
    if (!name.starts_with("sm_")) continue;
    const std::string_view digits = name.substr(3, name.find_first_not_of("0123456789", 3) - 3);
    target = static_cast<int>(ParseUnsigned(digits.substr(0, 4)).value_or(0));
  } while (lexer.Accept(","));
  return target;
}

}  // namespace

void Program::ParseUnit(Unit& unit) {
  Lexer lexer(unit.text);
  lexer.Expect(".version");
  lexer.Expect(Token::kNumber, "a version");
  while (lexer.peek().kind != Token::kEnd) {
    std::string_view linkage;
    if (lexer.At(".visible") || lexer.At(".weak") || lexer.At(".extern") || lexer.At(".common")) {
      linkage = lexer.Next().text;
    }
    if (lexer.At(".entry") || lexer.At(".func")) {
      ParseFunction(lexer, unit, linkage);
    } else if (AtDeclaration(lexer)) {
      for (Declaration& declaration : ParseDeclarations(lexer)) {
        AddVariable(unit, linkage, std::move(declaration));
      }
    } else if (lexer.Accept(".target")) {
      unit.target = ParseTarget(lexer);
    } else if (lexer.Accept(".address_size")) {
      lexer.Expect("64");
    } else if (lexer.Accept(".file")) {
      const u32 index = lexer.ReadCount(~u32{0}, "a file number");
      const std::string_view quoted = lexer.Expect(Token::kString, "a file name");
      unit.files[index] = quoted.substr(1, quoted.size() - 2);
      while (lexer.Accept(",")) lexer.Next();
    } else if (lexer.Accept(".section")) {
      while (!lexer.At("{")) lexer.Next();
      lexer.SkipBraces();
    } else if (lexer.Accept(".alias")) {
      const std::string_view alias = lexer.Expect(Token::kName, "a function");
      lexer.Expect(",");
      const Symbol* original = Find(unit, lexer.Expect(Token::kName, "a function"));
      if (original == nullptr) lexer.Fail("an alias names no function");
      unit.symbols[alias] = *original;
      lexer.Expect(";");
    } else if (lexer.Accept(".pragma")) {
      lexer.SkipPast(";");
    } else {
      lexer.Fail("expected a function, a variable or a directive");
    }
  }
}

void Program::ParseFunction(Lexer& lexer, Unit& unit, std::string_view linkage) {
  Function function;
  function.unit = &unit;
  function.window = function_window_;
  function.index = functions_.size();
  function.entry = lexer.Next().text == ".entry";
  if (!function.entry) function.results = ParseParameterList(lexer);
  function.name = lexer.Expect(Token::kName, "a function's name");
  function.parameters = ParseParameterList(lexer);
  ParseTuning(lexer, function);
  if (lexer.Accept(";")) {
    unit.symbols.try_emplace(function.name);
    return;
  }
  function.body = lexer.position();
  lexer.SkipBraces();
  if (!Define(unit, linkage, function.name, {Symbol::kFunction, function.index})) return;
  const Function& added = functions_.emplace_back(std::move(function));
  if (added.entry) entries_[added.name] = &added;
}

void Program::AddVariable(Unit& unit, std::string_view linkage, Declaration declaration) {
  const bool in_memory = declaration.space == Space::kGlobal || declaration.space == Space::kConst;
  const bool external = linkage == ".extern";
  if (declaration.space == Space::kShared && (!external || declaration.bytes == 0)) {
    Define(unit, external ? "" : linkage, declaration.name,
           {Symbol::kShared, AddShared(declaration)});
  } else if (external || !in_memory || declaration.opaque) {
    unit.symbols.try_emplace(declaration.name);
  } else if (Define(unit, linkage, declaration.name, {Symbol::kVariable, u32(variables_.size())})) {
    variables_.push_back({std::string(declaration.name), std::max<u64>(declaration.bytes, 1),
                          declaration.alignment, declaration.space == Space::kConst,
                          declaration.managed});
    values_.push_back({&unit, std::move(declaration.initial), std::move(declaration.relocations)});
  }
}

// False if an earlier definition stands.
bool Program::Define(Unit& unit, std::string_view linkage, std::string_view name, Symbol symbol) {
  symbol.weak = linkage == ".weak" || linkage == ".common";
  Symbol& known = (linkage.empty() ? unit.symbols : exported_)[name];
  if (known.kind != Symbol::kUndefined && (symbol.weak || !known.weak)) return false;
  known = symbol;
  return true;
}

}  // namespace gpurig::ptx
