# What the doctor and the stock programs show of `observe`, with softhca as the provider.
register(observe founding 120 bash ${CMAKE_CURRENT_SOURCE_DIR}/founding.sh)
foreach(extent short full)
  register(observe doctor/${extent} 300 python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/doctor.py ${extent})
  register(observe healthy/${extent} 300 bash ${CMAKE_CURRENT_SOURCE_DIR}/healthy.sh ${extent})
  set_tests_properties(observe/doctor/${extent} observe/healthy/${extent} PROPERTIES PROCESSORS 2)
endforeach()
# It runs three programs at once, and one of them makes a million objects within its own deadline.
set_tests_properties(observe/doctor/full PROPERTIES RUN_SERIAL TRUE)

add_executable(observe_churn churn.c)
target_link_libraries(observe_churn PRIVATE cm-helpers)
register(observe gate 120 bash ${CMAKE_CURRENT_SOURCE_DIR}/gate.sh $<TARGET_FILE:observe_churn>)
