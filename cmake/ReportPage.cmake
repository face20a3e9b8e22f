# Joins the files of the report's page and dagre into one C++ string, in report_page.inc under
# `folder`.
function(sard_embed_report_page folder)
  set(page ${PROJECT_SOURCE_DIR}/src/report/page)
  file(GLOB files ${page}/*)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files} ${SARD_DAGRE})
  file(READ ${page}/report.css style)
  foreach(name IN ITEMS elements model layout boxes canvas places graph details tables roofline
                        search main)
    file(READ ${page}/${name}.js part)
    string(APPEND script "${part}")
  endforeach()
  file(READ ${SARD_DAGRE} dagre)
  # A page is passed on without NOTICES.txt, so it carries these licences itself.
  foreach(package IN LISTS SARD_DAGRE_PACKAGES)
    sard_read_notice(${package} notice)
    string(REGEX REPLACE "\nFormat: .*\nFiles: \\*\n" "\n" notice "${notice}") # A long preamble.
    string(APPEND notices "${notice}")
  endforeach()
  file(READ ${page}/report.html html)
  string(CONFIGURE "${html}" html @ONLY)
  file(CONFIGURE OUTPUT ${folder}/report_page.inc CONTENT "R\"page(@html@)page\"" @ONLY)
endfunction()
