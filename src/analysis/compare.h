// Comparing the contents of tensors and attributes, whichever graphs they are in.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "sard/diff.h"

namespace sard::analysis {

using Table = std::map<std::string, std::string>;

// Whether they are equal bit for bit. Data that cannot be read equals none.
bool SameTensor(const StoredTensor& a, const StoredTensor& b);

// All of an attribute but the contents of its tensors and graphs.
std::string AttributeText(const Attribute& attribute);

// Adds at most one difference, which shows the element that differs most.
void CompareTensors(const StoredTensor& a, const StoredTensor& b, Difference::Kind kind,
                    const std::string& place, std::vector<Difference>& found);

// Adds a difference for each key that only one has, or that has two texts.
void CompareTables(const Table& a, const Table& b, Difference::Kind kind, const std::string& place,
                   std::vector<Difference>& found);

}  // namespace sard::analysis
