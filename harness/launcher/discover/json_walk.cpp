#include "launcher/discover/json_walk.h"

#include <nlohmann/json.hpp>
#include <vector>

#include "launcher/process/files.h"

namespace gpurig {
namespace {

class PathTracker : public nlohmann::json::json_sax_t {
 public:
  explicit PathTracker(JsonVisitor& visitor) : visitor_(visitor) {}

  bool null() override { return true; }
  bool boolean(bool value) override { return Emit(value ? "true" : "false"); }
  bool number_integer(number_integer_t value) override { return Emit(std::to_string(value)); }
  bool number_unsigned(number_unsigned_t value) override { return Emit(std::to_string(value)); }
  bool number_float(number_float_t /*value*/, const string_t& text) override { return Emit(text); }
  bool string(string_t& text) override { return Emit(text); }
  bool binary(binary_t& /*bytes*/) override { return true; }
  bool start_array(std::size_t /*size*/) override { return true; }
  bool end_array() override { return true; }

  bool start_object(std::size_t /*size*/) override {
    object_paths_.push_back(path_.size());
    return true;
  }

  bool key(string_t& name) override {
    path_.resize(object_paths_.back());
    path_.append("/").append(name);
    return true;
  }

  bool end_object() override {
    path_.resize(object_paths_.back());
    object_paths_.pop_back();
    visitor_.OnObjectEnd(path_);
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    const std::string_view text = error.what();
    error_ = Excerpt(text.substr(text.find(' ') + 1), 400);
    return false;
  }

  const std::string& error() const { return error_; }

 private:
  bool Emit(std::string text) {
    visitor_.OnValue(path_, std::move(text));
    return true;
  }

  JsonVisitor& visitor_;
  std::string path_;
  std::vector<std::size_t> object_paths_;  // The length of each open object's own path.
  std::string error_;
};

}  // namespace

std::string WalkJson(std::istream& input, JsonVisitor& visitor) {
  PathTracker tracker(visitor);
  nlohmann::json::sax_parse(input, &tracker);
  return tracker.error();
}

}  // namespace gpurig
