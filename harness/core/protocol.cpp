#include "core/protocol.h"

#include <charconv>
#include "core/text.h"

namespace gpurig::protocol {

std::string EncodeHolds(const std::vector<Suspicion>& holds) {
  std::vector<std::string> items;
  items.reserve(holds.size());
  for (const auto& [site, occurrence, milliseconds] : holds) {
    items.push_back(std::to_string(site) + ":" + std::to_string(occurrence) + ":" +
                    std::to_string(milliseconds));
  }
  return Join(items, ",");
}

std::vector<Suspicion> DecodeHolds(std::string_view text) {
  std::vector<Suspicion> holds;
  for (const std::string_view item : Split(text, ',')) {
    std::vector<std::uint64_t> numbers;
    for (const std::string_view field : Split(item, ':')) {
      if (const auto number = ParseUnsigned(field)) numbers.push_back(*number);
    }
    if (numbers.size() == 3) holds.push_back({numbers[0], numbers[1], numbers[2]});
  }
  return holds;
}

std::string EncodeValue(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string encoded;
  for (const char c : text) {
    if (c == '%' || c == '=' || c == '&' || c == '\n') {
      encoded += {'%', kDigits[c / 16], kDigits[c % 16]};
    } else {
      encoded += c;
    }
  }
  return encoded;
}

std::string DecodeValue(std::string_view text) {
  std::string decoded;
  for (std::size_t i = 0; i < text.size(); ++i) {
    unsigned char byte = 0;
    const char* digits = text.data() + i + 1;
    if (text[i] == '%' && i + 2 < text.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      decoded += static_cast<char>(byte);
      i += 2;
    } else {
      decoded += text[i];
    }
  }
  return decoded;
}

}  // namespace gpurig::protocol
